import {
  awaitPrivateNetwork,
  download,
  installDocker,
  installPackages,
  retry,
  runcmd,
  startService,
} from './boot-script.js';
import { type Answers, itemsOf } from './interview.js';

/** What turns a Debian 12 machine into a node. A test holds each to its walk-through in docs/. */
export function userDataFor(answers: Answers): string | undefined {
  if (answers.provisioner === 'exec') return undefined;
  const text = { docker, swarm, kubernetes, nomad }[answers.provisioner](answers);
  // A node is known by its host name, which EC2 would make from its address.
  return answers.cloud === 'aws' ? text.replace('\n', "\nhostname: '{{poolscale.name}}'\n") : text;
}

const ENGINE_FILES = `#cloud-config
write_files:
  - path: /etc/docker/ca.pem
    content: |
      {{poolscale.tls.ca}}
  - path: /etc/docker/cert.pem
    content: |
      {{poolscale.tls.cert}}
  - path: /etc/docker/key.pem
    permissions: '0600'
    content: |
      {{poolscale.tls.key}}
  - path: /etc/docker/daemon.json
    content: |
      {
        "hosts": ["fd://", "tcp://0.0.0.0:2376"],
        "tlsverify": true,
        "tlscacert": "/etc/docker/ca.pem",
        "tlscert": "/etc/docker/cert.pem",
        "tlskey": "/etc/docker/key.pem"
      }
  # The packaged unit has a -H flag, which can't be combined with "hosts".
  - path: /etc/systemd/system/docker.service.d/hosts.conf
    content: |
      [Service]
      ExecStart=
      ExecStart=/usr/sbin/dockerd --containerd=/run/containerd/containerd.sock
`;

function docker(): string {
  return ENGINE_FILES + runcmd(installDocker());
}

/** For a pool whose firewall lets in nothing but SSH. Its engines listen on no port. */
export function dockerOverSsh(): string {
  return `#cloud-config
ssh_keys:
  ed25519_private: |
    {{poolscale.ssh.hostKey}}
  ed25519_public: '{{poolscale.ssh.hostKeyPublic}}'
${runcmd(installDocker())}`;
}

/** Its engine listens as a plain Docker host's does, since only that can tell what the worker's tasks use. */
function swarm({ server, cloud }: Answers): string {
  // A join that timed out goes on in the engine, which refuses another until it has left.
  const join = `join_swarm() {
  case $(docker info --format '{{.Swarm.LocalNodeState}}') in
    active) return ;;
    error) docker swarm leave --force ;;
  esac
  docker swarm join --token {{secrets.join}} --advertise-addr "$address" ${server}:2377
}`;
  const steps = [installDocker(), awaitPrivateNetwork(server, cloud), join, retry('join the swarm', 'join_swarm')];
  return ENGINE_FILES + runcmd(...steps);
}

function kubernetes({ server, k3sVersion, cloud }: Answers): string {
  const steps = [
    installPackages('apparmor', 'curl'),
    download('https://get.k3s.io', '/root/k3s.sh'),
    `export INSTALL_K3S_VERSION=${k3sVersion} INSTALL_K3S_SKIP_START=true`,
    retry('install k3s', 'timeout 200 sh /root/k3s.sh agent'),
    awaitPrivateNetwork(server, cloud),
    `printf 'flannel-iface: %s\\nnode-ip: %s\\n' "$interface" "$address" >>/etc/rancher/k3s/config.yaml`,
    startService('k3s-agent'),
  ];
  return `#cloud-config
write_files:
  - path: /etc/rancher/k3s/config.yaml
    permissions: '0600'
    content: |
      server: https://${server}:6443
      token: '{{secrets.join}}'
      node-name: '{{poolscale.name}}'
      node-label: ['pool={{poolscale.pool}}']
${runcmd(...steps)}`;
}

function nomad({ server, pool, zone, cloud }: Answers): string {
  const meta = itemsOf(zone).length === 1 ? `        meta {\n          zone = "${zone}"\n        }\n` : '';
  const [source, key] = ['https://apt.releases.hashicorp.com', '/usr/share/keyrings/hashicorp.asc'];
  const steps = [
    download(`${source}/gpg`, key),
    `echo 'deb [signed-by=${key}] ${source} bookworm main' \\\n  >/etc/apt/sources.list.d/hashicorp.list`,
    installDocker('containernetworking-plugins', 'nomad'),
    awaitPrivateNetwork(server, cloud),
    `printf 'bind_addr = "%s"\\nclient { network_interface = "%s" }\\n' "$address" "$interface" >/etc/nomad.d/network.hcl`,
    'systemctl enable --now nomad',
    // A client runs on whether or not a server accepts it.
    `has_joined() {
  journalctl -u nomad | grep -q 'node registration complete' || { journalctl -u nomad -n 3 -o cat; false; }
}`,
    retry('join the Nomad server', 'has_joined'),
  ];
  return `#cloud-config
write_files:
  - { path: /etc/nomad.d/ca.pem, encoding: b64, content: '{{secrets.ca}}' }
  - { path: /etc/nomad.d/cert.pem, encoding: b64, content: '{{secrets.cert}}' }
  - { path: /etc/nomad.d/key.pem, encoding: b64, content: '{{secrets.key}}', permissions: '0600' }
  - path: /etc/nomad.d/nomad.hcl
    content: |
      data_dir = "/opt/nomad/data"
      client {
        enabled   = true
        servers   = ["${server}"]
        node_pool = "${pool}"
        cni_path  = "/usr/lib/cni"
${meta}      }
      telemetry {
        publish_allocation_metrics = true
      }
      acl {
        enabled = true
      }
      tls {
        http                   = true
        rpc                    = true
        verify_server_hostname = true
        verify_https_client    = true
        ca_file                = "/etc/nomad.d/ca.pem"
        cert_file              = "/etc/nomad.d/cert.pem"
        key_file               = "/etc/nomad.d/key.pem"
      }
${runcmd(...steps)}`;
}
