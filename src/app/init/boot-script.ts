// The pieces of a first boot's shell script, for Debian 12's sh. Each needs `PRELUDE` before it.

/** How long one step goes on trying. It is under `waitNewNode`'s default, so the log ends with what was given up. */
const LIMIT_SECONDS = 240;

/** Any step that fails ends the script, and with it cloud-init, in an error. */
export const PRELUDE = `set -e
export DEBIAN_FRONTEND=noninteractive
retry() {
  goal=$1 end=$(($(date +%s) + ${LIMIT_SECONDS})); shift
  until "$@"; do
    [ "$(date +%s)" -lt $end ] || { echo "poolscale: gave up trying to $goal"; exit 1; }
    echo "poolscale: still trying to $goal"; sleep 3
  done
}
add_packages() {
  apt-get -qq update
  apt-get -qqy -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold install "$@"
}
is_up() { systemctl is-active --quiet "$1" || { journalctl -u "$1" -n 3 -o cat; false; }; }`;

/** Repeats one command, which is no pipeline, until it succeeds. `goal` follows "trying to" in the log. */
export function retry(goal: string, command: string): string {
  return `retry '${goal}' ${command}`;
}

export function download(url: string, file: string): string {
  return retry(`download ${new URL(url).host}`, `curl -fsSL --max-time 120 -o ${file} ${url}`);
}

export function installPackages(...names: string[]): string {
  return retry('install packages', `add_packages ${names.join(' ')}`);
}

/** The start is not awaited, since a unit that can't reach its server may never finish starting. */
export function startService(unit: string): string {
  return `systemctl start --no-block ${unit}\n${retry(`start ${unit}`, `is_up ${unit}`)}`;
}

/** Where the image has Docker already, systemd has read its unit, and may have failed it, before the files were there. */
export function installDocker(...alongWith: string[]): string {
  return `${installPackages('docker.io', 'apparmor', ...alongWith)}
systemctl daemon-reload; systemctl reset-failed
${startService('docker')}`;
}

/**
 * Waits until `address` can be reached over the private network, then sets `$interface` and `$address` to the machine's
 * own on it. Hetzner's private network is a second interface, which can come up after the default route.
 */
export function awaitPrivateNetwork(address: string, cloud = 'hetzner'): string {
  const route = `ip -o route get ${address}`;
  const ownRoute = `ip route show match ${address} | grep -qv ^default`;
  const isNear = `${route} | grep -qF 'src ${address.split('.').slice(0, 2).join('.')}.'`;
  // In a VPC the default route is private. A cloud behind `exec` may be of either kind.
  const test = { hetzner: ownRoute, exec: `${ownRoute} || ${isNear}` }[cloud] ?? `${route} >/dev/null`;
  return `has_route() { ${test}; }
${retry(`find a private network with ${address}`, 'has_route')}
interface=$(${route} | grep -oP ' dev \\K\\S+')
address=$(${route} | grep -oP ' src \\K\\S+')`;
}

/** A cloud-config's `runcmd` with these steps. */
export function runcmd(...steps: string[]): string {
  return `runcmd:\n  - |\n${[PRELUDE, ...steps].join('\n').replace(/^/gm, '    ')}\n`;
}
