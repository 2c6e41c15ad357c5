import type { Answers } from './interview.js';

/** What turns a Debian 12 machine into a node. A test holds each to its walk-through in docs/. */
export function userDataFor(answers: Answers): string | undefined {
  if (answers.provisioner === 'exec') return undefined;
  const text = { docker, swarm, kubernetes, nomad }[answers.provisioner](answers);
  // A node is known by its host name, which EC2 would make from its address.
  return answers.cloud === 'aws' ? text.replace('\n', "\nhostname: '{{poolscale.name}}'\n") : text;
}

function docker(): string {
  return `#cloud-config
package_update: true
packages: [docker.io, apparmor]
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
}

/** Its engine listens as a plain Docker host's does, since only that can tell what the worker's tasks use. */
function swarm({ server }: Answers): string {
  return `${docker()}runcmd:
  - |
    for attempt in $(seq 30); do
      docker swarm join --token {{secrets.join}} ${server}:2377 && break
      sleep 5
    done
`;
}

function kubernetes({ server, k3sVersion, cloud }: Answers): string {
  // In a VPC each zone has a subnet of its own.
  const shared = server.split('.').slice(0, cloud === 'hetzner' ? 3 : 2);
  const ownAddress = shared.map((part) => `${part}\\.`).join('');
  return `#cloud-config
write_files:
  - path: /etc/rancher/k3s/config.yaml
    permissions: '0600'
    content: |
      server: https://${server}:6443
      token: '{{secrets.join}}'
      node-name: '{{poolscale.name}}'
      node-label: ['pool={{poolscale.pool}}']
runcmd:
  - until ip -o route get ${server} | grep -q 'src ${ownAddress}'; do sleep 1; done
  - |
    ip -o route get ${server} |
      sed 's/.* dev \\([^ ]*\\) src \\([^ ]*\\).*/flannel-iface: \\1\\nnode-ip: \\2/' >>/etc/rancher/k3s/config.yaml
  - curl -sfL https://get.k3s.io | INSTALL_K3S_VERSION=${k3sVersion} sh -s - agent
`;
}

function nomad({ server, pool, zone }: Answers): string {
  const range = `${server.split('.').slice(0, 2).join('.')}.0.0/16`;
  const meta = zone && `        meta {\n          zone = "${zone}"\n        }\n`;
  return `#cloud-config
write_files:
  - { path: /etc/nomad.d/ca.pem, encoding: b64, content: '{{secrets.ca}}' }
  - { path: /etc/nomad.d/cert.pem, encoding: b64, content: '{{secrets.cert}}' }
  - { path: /etc/nomad.d/key.pem, encoding: b64, content: '{{secrets.key}}', permissions: '0600' }
  - path: /etc/nomad.d/nomad.hcl
    content: |
      data_dir  = "/opt/nomad/data"
      bind_addr = "{{ GetAllInterfaces | include \`network\` \`${range}\` | attr \`address\` }}"
      client {
        enabled           = true
        servers           = ["${server}"]
        node_pool         = "${pool}"
        network_interface = "{{ GetAllInterfaces | include \`network\` \`${range}\` | attr \`name\` }}"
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
runcmd:
  - |
    curl -fsSL https://apt.releases.hashicorp.com/gpg -o /usr/share/keyrings/hashicorp.asc
    echo 'deb [signed-by=/usr/share/keyrings/hashicorp.asc] https://apt.releases.hashicorp.com bookworm main' \\
      > /etc/apt/sources.list.d/hashicorp.list
    apt-get update
    apt-get install -y -o Dpkg::Options::=--force-confold docker.io apparmor nomad
    until ip -4 -o address show to ${range} | grep -q .; do sleep 2; done
    systemctl enable --now nomad
`;
}
