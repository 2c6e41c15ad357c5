import { stringify } from 'yaml';
import { type Answers, itemsOf } from './interview.js';
import { dockerOverSsh, userDataFor } from './user-data.js';

const CLUSTER_NAMES = { docker: 'hosts', swarm: 'swarm', kubernetes: 'k8s', nomad: 'nomad', exec: 'cluster' };
export const CLOUD_NAMES = { hetzner: 'hz', aws: 'ec2', tencent: 'tc', exec: 'cloud' };
const TLS = 'tls: { ca: ca.pem, caKey: ca-key.pem, cert: cert.pem, key: key.pem }';
const ON_THE_MANAGER = `# The daemon reads its copy of this on the manager, and commands work only there. "poolscale up" sends it again.\n`;

/** Text as a YAML value, in quotes where it would read as something else. */
const scalar = (text: string): string => stringify(text, { lineWidth: 0, singleQuote: true }).trimEnd();
/** The same for the config, which expands variables. */
const literal = (text: string): string => scalar(text.replace(/\$\{[A-Za-z_]\w*\}/g, '$$$&'));
const indented = (text: string, spaces: number): string => text.replace(/^(?=.)/gm, ' '.repeat(spaces));
const lines = (...parts: (string | false | undefined)[]): string => parts.filter(Boolean).join('\n');

function oneOrList(items: string[]): string {
  const text = items.map(scalar).join(', ');
  return items.length > 1 ? `[${text}]` : text;
}

/** What `up` makes besides the files. */
interface Made {
  /** Of its SSH key and its firewall in the project. */
  name: string;
  /** The private key's file. */
  keyFile: string;
}

/** A setting, or a comment that shows how to set it. */
function setting(key: string, value: string, example: string): string {
  return value ? `${key}: ${literal(value)}` : `# ${key}: ${example}`;
}

function schemaLine(name: string): string {
  return `# yaml-language-server: $schema=${new URL(`../../../dist/schemas/${name}.json`, import.meta.url).href}`;
}

export function configText(answers: Answers, made?: Made): string {
  const secrets = secretsOf(answers);
  return `${schemaLine('config')}
# Paths start at this file's folder, and \${NAME} reads the environment. docs/scaling/config.md lists every key.
${made && answers.provisioner === 'swarm' ? ON_THE_MANAGER : ''}
# Goes on every machine as a label, and is how they are found if the database is lost. Keep it once machines exist.
installation: ${scalar(answers.installation)}

# Without this, poolscale runs a MongoDB of its own.
# mongodb: { url: 'mongodb://127.0.0.1/poolscale' }

# Where the nodes and their containers are.
provisioners:
  ${CLUSTER_NAMES[answers.provisioner]}:
    type: ${answers.provisioner}
${indented(clusterSection(answers, made), 4)}

# Where machines are rented.
iaas:
  ${CLOUD_NAMES[answers.cloud]}:
    type: ${answers.cloud}
${indented(cloudSection(answers, made), 4)}
${secrets && `\n# For {{secrets.NAME}} in user-data. Each file is read whenever a machine is rented.\nsecrets:\n${indented(secrets, 2)}\n`}
# The dashboard, the API and the metrics. Any address but loopback needs a token.
http:
  listen: 127.0.0.1:8420
  # token: \${POOLSCALE_TOKEN}
`;
}

function clusterSection({ provisioner, address, kubeconfig, clusterProgram }: Answers, made?: Made): string {
  switch (provisioner) {
    case 'docker':
      return lines(
        ...(made
          ? [
              '# Machines are reached by SSH, each with a host key that poolscale made. This key gives root on all of them.',
              'ssh:',
              `  key: ${literal(made.keyFile)}`,
              'connectBy: public',
            ]
          : [
              '# poolscale issues a certificate to each new machine. Each of the two keys gives root on all of them.',
              TLS,
              '# Machines are reached on port 2376, at their private address if they have one.',
              '# connectBy: public',
            ]),
        '# To move containers whose images are private:',
        "# registries: { ghcr.io: { username: deploy, password: '${REGISTRY_PASSWORD}' } }",
      );
    case 'swarm':
      return lines(
        `address: ${literal(address)}`,
        "# A node's pool is this label's value.",
        'poolLabel: pool',
        "# Tasks are measured through their workers' engines, on port 2376. poolscale issues a certificate to each new",
        '# machine. Each of the two keys gives root on all of them.',
        'workers:',
        `  ${TLS}`,
      );
    case 'kubernetes':
      return lines(`kubeconfig: ${literal(kubeconfig)}`, "# A node's pool is this label's value.", 'poolLabel: pool');
    case 'nomad':
      return lines(
        `address: ${literal(address)}`,
        'token: { file: ./nomad-token }',
        'tls: { ca: nomad-agent-ca.pem, cert: global-cli-nomad.pem, key: global-cli-nomad-key.pem }',
      );
    case 'exec':
      return programSection(clusterProgram);
  }
}

function cloudSection(answers: Answers, made?: Made): string {
  const { provisioner, cloud, region, endpoint, image, sshKey, network, firewall, cloudProgram } = answers;
  const withDefaults = (own: string[], ...defaults: string[]): string =>
    lines(
      ...own,
      endpoint && `endpoint: ${literal(endpoint)}`,
      made &&
        provisioner === 'swarm' &&
        `bootLog: # to tell why a machine did not join\n  sshKey: ${literal(made.keyFile)}`,
      !made &&
        cloud !== 'aws' &&
        '# bootLog: { sshKey: ./id_ed25519 } # a key that machines accept, to tell why one did not join',
      'defaults: # beneath each template of a rule',
      indented(lines(`image: ${literal(image)}`, ...defaults), 2),
    );
  const besideMade = (key: string, own: string, example: string): string =>
    made && own
      ? lines(`${key}:`, ...[made.name, own].map((name) => `  - ${literal(name)}`))
      : setting(key, made?.name ?? own, example);
  const inVpc = [setting('subnets', network, '[subnet-…]'), setting('securityGroups', firewall, '[sg-…]')];
  switch (cloud) {
    case 'hetzner':
      return withDefaults(
        ['token: ${HCLOUD_TOKEN}'],
        besideMade('sshKeys', sshKey, '[ops]'),
        setting('networks', network, '[private]'),
        besideMade('firewalls', firewall, '[nodes]'),
      );
    case 'aws':
      return withDefaults(
        [`region: ${region}`, '# Credentials come from the environment, ~/.aws or the role of this machine.'],
        setting('keyName', sshKey, 'ops'),
        ...inVpc,
      );
    case 'tencent':
      return withDefaults(
        [`region: ${region}`, 'secretId: ${TENCENTCLOUD_SECRET_ID}', 'secretKey: ${TENCENTCLOUD_SECRET_KEY}'],
        setting('keyIds', sshKey, '[skey-…]'),
        ...inVpc,
        'publicBandwidth: 10 # Mbit/s, to install packages; 0 where the subnet has a NAT gateway',
      );
    case 'exec':
      return programSection(cloudProgram);
  }
}

function programSection(program: string): string {
  return lines(
    'command: # the program and its arguments; docs/clouds/exec.md has the verbs',
    `  - ${literal(program)}`,
  );
}

function secretsOf({ provisioner, joinToken }: Answers): string {
  if (provisioner !== 'nomad') return joinToken && `join:\n  file: ${literal(joinToken)}`;
  return lines(
    'ca: { file: ./nomad-agent-ca.b64 }',
    'cert: { file: ./global-client-nomad.b64 }',
    'key: { file: ./global-client-nomad-key.b64 }',
  );
}

const BY_USAGE = 'targetUsage: { cpu: 70%, memory: 80% } # the share of a node that its containers may really use';
const SCALERS = {
  docker: BY_USAGE,
  swarm: BY_USAGE,
  // The count scaler keeps no spare, and packs by requests all the same.
  kubernetes: lines(
    "maxContainerCount: 110 # the kubelet's own limit; short of it, pods' requests decide what fits",
    'defaultUnitMemory: 128Mi # counted for a pod that requests none',
  ),
  nomad: "maxMemoryRatio: 0.9 # the share of a node's memory that may be reserved",
  exec: 'maxContainerCount: 4 # units a node; maxMemoryRatio scales by reserved memory instead',
};

export function ruleText(answers: Answers, made?: Made): string {
  const { provisioner, cloud, type, zone } = answers;
  const userData = made && provisioner === 'docker' ? dockerOverSsh() : userDataFor(answers);
  const [types, zones] = [itemsOf(type), itemsOf(zone)];
  const template = lines(
    types.length > 1 && '# A dearer type stands in for one that is sold out, and may cost several times as much.',
    type && `type: ${oneOrList(types)}`,
    zone && `zone: ${oneOrList(zones)}`,
    zones.length === 1 && ['swarm', 'nomad'].includes(provisioner) && `labels: { zone: ${scalar(zone)} }`,
    provisioner === 'kubernetes' && '# labels: { kubernetes.io/arch: amd64 } # for pods that select by it',
    cloud === 'exec' && "# memory: 4Gi # a machine's size, to grow by memory from no nodes",
    ['aws', 'exec'].includes(cloud) && '# pricePerHour: 0.1 # this cloud tells no prices',
    userData === undefined
      ? '# userData: what makes a new machine join, with {{poolscale.name}} and {{poolscale.pool}}'
      : `# Runs at first boot, and is written for Debian 12.\nuserData: |\n${indented(userData.trimEnd(), 2)}`,
  );
  return `${schemaLine('rule')}
# "poolscale ${made ? 'up' : 'rule apply'}" saves this, and any later change. docs/scaling/rules.md lists every field.
pool: ${scalar(answers.pool)}
${SCALERS[provisioner]}
minNodes: ${provisioner === 'kubernetes' ? 0 : 1}
maxNodes: ${answers.maxNodes}
scaleDownAfter: 10m # how long a surplus must last before a node goes

# What may be rented. Of several, the cheapest that fits is taken.
templates:
  - iaas: ${CLOUD_NAMES[cloud]}
${indented(template, 4)}
`;
}
