// Stand-ins for what k3s, HashiCorp and Node.js publish. The first two start conda-forge's kubelet and Nomad.
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Downloads } from './downloads.js';
import { run, scratchFolder } from './hosts.js';

const COMPONENTS = process.env.POOLSCALE_COMPONENTS ?? '';

const sha256 = (content: Buffer | string) => createHash('sha256').update(content).digest('hex');

/** As k3s's agent does, it reads config.yaml only when its unit starts. The token there is the kubelet's own. */
const K3S_AGENT = String.raw`
key() { sed -n "s/^$1: //p" /etc/rancher/k3s/config.yaml | tr -d "[]'"; }
cat >/opt/kubeconfig <<END
current-context: c
contexts: [{ name: c, context: { cluster: c, user: c } }]
clusters: [{ name: c, cluster: { server: '$(key server)', insecure-skip-tls-verify: true } }]
users: [{ name: c, user: { token: '$(key token)' } }]
END
ip link show "$(key flannel-iface)"
exec /opt/kubelet --kubeconfig /opt/kubeconfig --hostname-override "$(key node-name)" --node-ip "$(key node-ip)" \
  --node-labels "$(key node-label)" --eviction-hard= --image-gc-high-threshold 100 --resolv-conf= --fail-swap-on=false
`;

/** It needs the containerd that comes with Docker. */
const K3S_INSTALLER = String.raw`set -e
[ "$1" = agent ]
curl -fsS -o /opt/kubelet "https://get.k3s.io/$INSTALL_K3S_VERSION/kubelet" -o /opt/agent.sh https://get.k3s.io/agent.sh
chmod +x /opt/kubelet
mkdir -p /etc/cni/net.d
echo '{"cniVersion":"1.0.0","name":"pods","type":"ptp"}' >/etc/cni/net.d/pods.conf
# A kubelet would write these, so it is shown files that have them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  shown=$(mktemp)
  echo $setting | cut -d= -f2 >$shown
  mount --bind $shown /proc/sys/$(echo $setting | cut -d= -f1)
done
cat >/etc/systemd/system/k3s-agent.service <<END
[Service]
Type=notify
TimeoutStartSec=0
Restart=always
RestartSec=5
ExecStart=/bin/sh -e /opt/agent.sh
END
systemctl daemon-reload
[ "$INSTALL_K3S_SKIP_START" = true ] || systemctl restart k3s-agent
`;

export function k3sDownloads(version: string): Downloads {
  return {
    'https://get.k3s.io/': K3S_INSTALLER,
    'https://get.k3s.io/agent.sh': K3S_AGENT,
    [`https://get.k3s.io/${version}/kubelet`]: { file: join(COMPONENTS, 'kubernetes/env/bin/kubelet') },
  };
}

const NOMAD_PACKAGE = {
  'DEBIAN/control': 'Package: nomad\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a stand-in\n',
  // The real package has a config at this path too, which must not replace the user-data's.
  'DEBIAN/conffiles': '/etc/nomad.d/nomad.hcl\n',
  'etc/nomad.d/nomad.hcl': 'data_dir = "/opt/nomad/data"\n',
  // Without these a client checks for updates and probes the clouds' metadata addresses.
  'etc/nomad.d/offline.hcl': `disable_update_check = true
consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
plugin "raw_exec" { config { enabled = true } }
client {
  cpu_total_compute = 4000
  options = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault" }
}
`,
  'lib/systemd/system/nomad.service':
    '[Service]\nExecStart=/usr/bin/nomad agent -config /etc/nomad.d\n[Install]\nWantedBy=multi-user.target\n',
};

/** A signed apt repository. Its package links to the program in `layer`, which is too large to pack for each run. */
export async function nomadRepository(): Promise<{ downloads: Downloads; layer: string }> {
  const path = (name: string) => join(scratchFolder('hashicorp'), name);
  const write = (name: string, content: string) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  cpSync(join(COMPONENTS, 'nomad/env/bin/nomad'), path('layer/opt/nomad-program'));
  for (const [name, content] of Object.entries(NOMAD_PACKAGE)) write(`package/${name}`, content);
  mkdirSync(path('package/usr/bin'), { recursive: true });
  symlinkSync('/opt/nomad-program', path('package/usr/bin/nomad'));
  await run('dpkg-deb', '--build', path('package'), path('nomad.deb'));

  const deb = readFileSync(path('nomad.deb'));
  const index = `${NOMAD_PACKAGE['DEBIAN/control']}Filename: nomad.deb\nSize: ${deb.length}\nSHA256: ${sha256(deb)}\n`;
  const indexPath = `main/binary-${await run('dpkg', '--print-architecture')}/Packages`;
  const header = `Codename: bookworm\nDate: ${new Date(Date.now() - 60_000).toUTCString()}\nComponents: main`;
  write('Release', `${header}\nSHA256:\n ${sha256(index)} ${index.length} ${indexPath}\n`);
  const gpg = (...args: string[]) => run('gpg', '--homedir', scratchFolder('gpg'), '--batch', ...args);
  await gpg('--passphrase', '', '--quick-generate-key', 'stand-in', 'ed25519', 'sign');
  const files = {
    gpg: await gpg('--armor', '--export'),
    'dists/bookworm/InRelease': `${await gpg('--clearsign', '--output', '-', path('Release'))}\n`,
    [`dists/bookworm/${indexPath}`]: index,
    'nomad.deb': deb,
  };
  const urls = Object.entries(files).map(([name, content]) => [`https://apt.releases.hashicorp.com/${name}`, content]);
  return { downloads: Object.fromEntries(urls), layer: path('layer') };
}

/** A release whose `node` only prints its version. */
export async function nodeDownloads(): Promise<Downloads> {
  const name = `node-v24.0.0-linux-${process.arch}`;
  const folder = scratchFolder('nodejs');
  writeFileSync(join(scratchFolder(`nodejs/${name}/bin`), 'node'), '#!/bin/sh\necho v24.0.0\n', { mode: 0o755 });
  await run('tar', '-C', folder, '-czf', join(folder, 'packed'), name);
  const packed = readFileSync(join(folder, 'packed'));
  const releases = 'https://nodejs.org/dist/latest-v24.x';
  return {
    [`${releases}/SHASUMS256.txt`]: `${sha256(packed)}  ${name}.tar.gz\n${sha256('')}  ${name}.tar.xz\n`,
    [`${releases}/${name}.tar.gz`]: packed,
  };
}
