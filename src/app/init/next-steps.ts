import { dirname, isAbsolute, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { DEFAULT_CONFIG_FILE } from '../config/load.js';
import type { Answers } from './answers.js';
import type { Written } from './files.js';

export interface Step {
  command: string;
  why: string;
}

const CREDENTIALS: Record<Answers['cloud'], Step[]> = {
  hetzner: [{ command: 'export HCLOUD_TOKEN=…', why: "the project's API token, with read and write access" }],
  aws: [{ command: 'export AWS_ACCESS_KEY_ID=… AWS_SECRET_ACCESS_KEY=…', why: 'unless ~/.aws or a role gives them' }],
  tencent: [{ command: 'export TENCENTCLOUD_SECRET_ID=… TENCENTCLOUD_SECRET_KEY=…', why: 'an API key' }],
  exec: [],
};

const quoted = (word: string): string => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

export function nextSteps({ cloud, provisioner, pool, joinToken }: Answers, { config, rule }: Written): Step[] {
  const tokenFile = isAbsolute(joinToken) ? joinToken : join(dirname(config), joinToken);
  const steps: (Step | false)[] = [
    config !== DEFAULT_CONFIG_FILE && { command: `export POOLSCALE_CONFIG=${quoted(config)}`, why: 'names the config' },
    ...CREDENTIALS[cloud],
    provisioner === 'swarm' && {
      command: `(umask 077 && docker swarm join-token --quiet worker > ${quoted(tokenFile)})`,
      why: 'on the manager',
    },
    { command: `poolscale rule apply ${quoted(rule)}`, why: 'saves the rule' },
    { command: 'poolscale check', why: 'tries everything, and changes nothing' },
    { command: `poolscale machine add ${pool} --keep`, why: 'rents one machine, to see that it joins' },
    { command: 'poolscale daemon', why: 'keeps the pool in size; the dashboard is at http://127.0.0.1:8420' },
  ];
  return steps.filter((step) => step !== false);
}

/** What has to be there before the steps. */
export function groundwork({ provisioner }: Answers): string {
  const page = provisioner === 'exec' ? 'clouds/exec' : `start/${provisioner}-on-hetzner`;
  const needs = {
    docker: 'Machines must let in port 2376 from this host. Keep ca-key.pem and key.pem out of version control.',
    swarm: 'The swarm must have its manager.',
    kubernetes: 'The k3s server must run.',
    nomad: 'The Nomad server must run, and its certificates and nomad-token must be beside the config.',
    exec: 'Add the user-data that makes a machine join.',
  }[provisioner];
  return `${needs} See ${fileURLToPath(new URL(`../../../docs/${page}.md`, import.meta.url))}`;
}
