// What is run on the manager. Each script may be cut off anywhere, and run again.
import { download, installDocker, PRELUDE, retry } from '../init/boot-script.js';
import type { Script } from './shell.js';
import { PROOF } from './site.js';

const NODE_VERSION = 'v24.13.0';
export const NODE_URL = `https://nodejs.org/dist/${NODE_VERSION}`;
export const NODE_NAME = `node-${NODE_VERSION}-linux-x64`;
/** Swarm's own default, 10.0.0.0/8, would put its ingress network where the machines are. */
const OVERLAY_RANGE = '10.200.0.0/16';
/** Of Hetzner's private network. An overlay that takes it for 1500 loses large packets. */
const PRIVATE_MTU = 1450;

const HOME = '/opt/poolscale';
/** While this file exists, the daemon runs on something that has changed. */
const STALE = `${HOME}/restart`;

/** The steps of a first boot say what they do on standard output, which here is for the answer: `echo >&3`. */
const STEPS = `exec 3>&1 >&2\n${PRELUDE}`;

export const LOG_IN: Script = { name: 'logging in', text: 'true' };

/** Takes the private address. */
export const START_SWARM: Script = {
  name: 'starting the swarm',
  text: `${STEPS}
[ ! -s /etc/poolscale/join-token ] || exit 0
cloud-init status --wait || true
dpkg --configure -a || true
${installDocker('curl', 'ca-certificates')}
has_address() { ip -4 -o address | grep -F " $1/"; }
${retry('find its private address', 'has_address "$1"')}
if [ "$(docker info --format '{{.Swarm.ControlAvailable}}')" != true ]; then
  docker swarm init --advertise-addr "$1" --listen-addr "$1" --default-addr-pool ${OVERLAY_RANGE} --availability drain >/dev/null
fi
mtu=com.docker.network.driver.mtu
has_ingress() { docker network inspect ingress >/dev/null 2>&1; }
is_mended() { [ "$(docker network inspect --format "{{index .Options \\"$mtu\\"}}" ingress 2>/dev/null)" = ${PRIVATE_MTU} ]; }
mend() {
  is_mended && return
  if has_ingress; then echo y | docker network rm ingress; fi
  docker network create --driver overlay --ingress --opt $mtu=${PRIVATE_MTU} ingress && is_mended
}
${retry('make the ingress network', 'mend')}
# The engine takes the old one apart in the background, and may take its part of the new one along.
systemctl restart docker
${retry('reach the swarm', 'docker node ls')}
id poolscale || useradd --system --home-dir /var/lib/poolscale --shell /usr/sbin/nologin --groups docker poolscale
install -d -m 750 -g poolscale /etc/poolscale
docker swarm join-token --quiet worker | install -m 600 -o poolscale /dev/stdin /etc/poolscale/join-token
echo changed >&3`,
};

export const INSTALL_NODE: Script = {
  name: 'installing Node.js',
  text: `${STEPS}
name=${NODE_NAME}
[ "$(readlink ${HOME}/node)" != $name ] || exit 0
mkdir -p ${HOME} && cd ${HOME}
rm -rf download && mkdir download && cd download
${download(`${NODE_URL}/SHASUMS256.txt`, 'sums')}
${download(`${NODE_URL}/${NODE_NAME}.tar.gz`, '$name.tar.gz')}
grep -F " $name.tar.gz" sums | sha256sum --check --strict
tar -xzf $name.tar.gz --no-same-owner $name/bin/node
rm -rf ../$name && mv $name .. && cd .. && rm -r download
touch ${STALE}
ln -sfn $name node
echo changed >&3`,
};

export const WHICH_BUILD: Script = { name: 'reading the build', text: `basename "$(readlink ${HOME}/current)"` };

/** For the unit, and for root, who becomes the daemon's user so as to share its database. */
const COMMAND = `#!/bin/sh
[ "$(id -u)" != 0 ] || exec setpriv --reuid poolscale --regid poolscale --init-groups --reset-env "$0" "$@"
set -a && . /etc/poolscale/env && cd /etc/poolscale || exit
exec ${HOME}/node/bin/node ${HOME}/current/dist/cli/main.js "$@"`;

/** Takes the build's id, and its archive as input. */
export const INSTALL_BUILD: Script = {
  name: 'installing poolscale',
  text: `cd ${HOME}
rm -rf "builds/$1" && mkdir -p "builds/$1"
tar -xzf - --no-same-owner --touch -C "builds/$1"
node/bin/node "builds/$1/dist/cli/main.js" --version >&2
install /dev/stdin /usr/local/bin/poolscale <<'END'
${COMMAND}
END
install -m 644 "builds/$1/deploy/systemd/poolscale.service" /etc/systemd/system/
touch ${STALE}
ln -sfn "builds/$1" current`,
};

/** Takes lines of variables as input, and keeps those that the user has added. */
export const SET_VARIABLES: Script = {
  name: 'saving the token',
  text: `umask 077 && cd /etc/poolscale
{ cat; grep -sEv '^HCLOUD_(TOKEN|ENDPOINT)=' env || true; } >env.new
if cmp -s <(sort env.new) <(sort env 2>/dev/null); then rm env.new; exit; fi
touch ${STALE}
chown poolscale: env.new && mv env.new env
echo changed`,
};

/** Takes a path under /etc/poolscale and the input's digest. What was edited there alone stays as it is. */
export const PUT_FILE: Script = {
  name: 'sending a file',
  text: `umask 077 && cd /etc/poolscale
cat >.new
digest() { [ ! -e "$1" ] || sha256sum <"$1" | cut -d ' ' -f 1; }
[ "$(digest .new)" = "$2" ] || { echo "$1 came incomplete" >&2; exit 1; }
note="${HOME}/sent/\${1//\\//_}"
mkdir -p ${HOME}/sent && touch "$note"
there=$(digest "./$1") sent=$(cat "$note")
if [ "$there" = "$2" ] || { [ -n "$there" ] && [ "$sent" = "$2" ]; }; then
  rm .new
elif [ -n "$there" ] && [ "$there" != "$sent" ]; then
  rm .new
  echo "/etc/poolscale/$1 was edited both there and here; make the two alike, or delete the one there" >&2
  exit 1
else
  touch ${STALE}
  [ -d "$(dirname "./$1")" ] || install -d -m 700 -o poolscale "$(dirname "./$1")"
  chown poolscale: .new && mv .new "./$1"
  echo changed
fi
echo "$2" >"$note"`,
};

/** Its first start downloads MongoDB. */
export const START_DAEMON: Script = {
  name: 'starting the daemon',
  text: `if [ -e ${STALE} ] || ! systemctl is-active --quiet poolscale || ! systemctl is-enabled --quiet poolscale; then
  touch ${STALE}
  systemctl daemon-reload
  systemctl enable --quiet poolscale
  systemctl stop poolscale
  systemctl start poolscale
  tries=0 run=$(systemctl show --value -p InvocationID poolscale)
  log() { journalctl --quiet --output cat "_SYSTEMD_INVOCATION_ID=$run"; }
  until log | grep 'started as installation' >/dev/null || { ((++tries % 20 == 0)) && poolscale health >/dev/null 2>&1; }; do
    if ((SECONDS > 1000)) || [ "$(systemctl show --value -p InvocationID poolscale)" != "$run" ] || ! systemctl is-active --quiet poolscale; then
      journalctl --quiet --output cat --lines 10 --unit poolscale >&2
      exit 1
    fi
    sleep 0.5
  done
  rm ${STALE}
  find ${HOME}/builds -mindepth 1 -maxdepth 1 ! -samefile "$(realpath ${HOME}/current)" -exec rm -rf {} +
  echo changed
fi`,
};

/** Takes the rule's digest, and the rule as input. A rule that was changed there stays until its file changes here. */
export const APPLY_RULE: Script = {
  name: 'saving the rule',
  text: `rule=$(cat)
[ "$(cat ${HOME}/applied 2>/dev/null)" != "$1" ] || exit 0
[ "$(printf '%s\\n' "$rule" | sha256sum | cut -d ' ' -f 1)" = "$1" ] || { echo 'the rule came incomplete' >&2; exit 1; }
printf '%s\\n' "$rule" | poolscale rule apply - >&2
echo "$1" >${HOME}/applied
echo changed`,
};

/** Takes a command's words. Before poolscale is installed, every list is empty. */
export const POOLSCALE: Script = {
  name: 'running poolscale',
  text: `if [ -e ${HOME}/applied ] || [ -d /var/lib/poolscale ]; then poolscale --json "$@"; else echo '[]'; fi`,
};

/** Takes the pool, and waits a few seconds. */
export const READY_WORKER: Script = {
  name: 'listing the nodes',
  text: `for _ in $(seq 8); do
  docker node ls --filter "node.label=pool=$1" --format '{{.Status}} {{.Availability}} {{.Hostname}}' |
    sed -n 's/^Ready Active //p' | sed -n 1p | grep . && exit
  sleep 1
done`,
};

/** A call of a worker's engine, whose certificate is for its name. */
const ON_WORKER = `on_worker() {
  curl -fsS --noproxy '*' --connect-timeout 10 --max-time 60 --resolve "$name:2376:$address" \\
    --cacert /etc/poolscale/ca.pem --cert /etc/poolscale/cert.pem --key /etc/poolscale/key.pem "https://$name:2376$1" "\${@:2}"
}`;

/** Takes a worker's name, its private address and a path. */
export const READ_WORKER: Script = { name: 'asking Docker', text: `${ON_WORKER}\nname=$1 address=$2\non_worker "$3"` };

export const HAS_SWARM: Script = {
  name: 'looking for the swarm',
  text: '[ ! -s /etc/poolscale/join-token ] && [ ! -d /var/lib/poolscale ] || echo yes',
};

/** Takes a path. */
export const READ_MANAGER: Script = {
  name: 'asking Docker',
  text: 'curl -fsS --max-time 60 --unix-socket /run/docker.sock "http://localhost$1"',
};

/** Takes a worker's name. Swarm pulls no image that is given by its id. */
export const PROVE: Script = {
  name: 'running a container',
  text: `${ON_WORKER}
name=$1 address=$(docker node inspect --format '{{.Status.Addr}}' "$1")
docker service rm ${PROOF.name} >/dev/null 2>&1 || true
image=$(${PROOF.archive} | on_worker '/images/create?fromSrc=-' -H 'Content-Type: application/x-tar' --data-binary @- | grep -o 'sha256:[0-9a-f]*')
trap 'docker service rm ${PROOF.name} >/dev/null; on_worker "/images/$image?force=1" -X DELETE >/dev/null 2>&1 || true' EXIT
docker service create --quiet --detach --name ${PROOF.name} --no-resolve-image --restart-condition none \\
  --constraint "node.hostname==$name" ${PROOF.mount} "$image" ${PROOF.command}
while state=$(docker service ps --no-trunc --format '{{.CurrentState}} {{.Error}}' ${PROOF.name}); [[ $state != Complete* ]]; do
  if [[ $state =~ ^(Failed|Rejected) ]] || ((SECONDS > 300)); then echo "its task on $name is: $state" >&2; exit 1; fi
  sleep 0.5
done`,
};

/** Prints whether it was meant to run. */
export const STOP_DAEMON: Script = {
  name: 'stopping the daemon',
  text: `[ -e /etc/systemd/system/poolscale.service ] || exit 0
if systemctl is-active --quiet poolscale; then echo running; fi
systemctl disable --quiet --now poolscale`,
};
