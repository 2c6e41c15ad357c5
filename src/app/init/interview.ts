import { randomBytes } from 'node:crypto';
import { isIPv4 } from 'node:net';
import { z } from 'zod';
import { LABEL_VALUE } from '../../model/labels.js';
import { parseAddress } from '../../provision/docker/engine/address.js';
import { flagOf } from '../../rules/flags.js';
import { InputError } from '../../util/errors.js';
import { validate } from '../../util/input/validate.js';
import { INIT_FLAGS } from './flags.js';

export const PROVISIONERS = ['docker', 'swarm', 'kubernetes', 'nomad', 'exec'] as const;
export const CLOUDS = ['hetzner', 'aws', 'tencent', 'exec'] as const;

/** What `init` writes its files from. A setting that does not apply, or was left out, is empty. */
export interface Answers extends Record<keyof typeof INIT_FLAGS, string>, Record<string, string> {
  provisioner: (typeof PROVISIONERS)[number];
  cloud: (typeof CLOUDS)[number];
}

/** The names in the answer for `type` or `zone`. */
export function itemsOf(answer: string): string[] {
  return answer.split(/, ?/).filter(Boolean);
}

interface Question {
  text: string;
  schema: z.ZodType;
  /** Empty means that it may be left out. Without one, an answer is needed. */
  fallback?: string;
  choices?: readonly string[];
  /** It has a flag, and is not asked on a terminal. */
  rare?: boolean;
}

const like = (pattern: RegExp, example: string): z.ZodType => z.string().regex(pattern, `must be ${example}`);
const line = like(/^\P{C}{1,1000}$/u, 'one line of text');
const words = like(
  /^[\w.-]{1,63}(, ?[\w.-]{1,63}){0,19}$/,
  'one word of letters, digits, "-", "_" and ".", or several with commas between',
);
const label = like(LABEL_VALUE, 'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end');
const idOf = (prefix: string): z.ZodType =>
  like(new RegExp(`^${prefix}-[0-9a-z]+$`), `an id that starts with ${prefix}-`);
const url = z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' }).pipe(line as z.ZodString);
const region = (fallback: string): Question => ({
  text: 'Region',
  schema: like(/^[a-z]+(-[a-z]+)+(-\d+)?$/, `a region, such as ${fallback}`),
  fallback,
});
const endpoint: Question = { text: "The API's URL", schema: url, fallback: '', rare: true };
const server: Question = {
  text: "The private address of the cluster's server, which new machines join",
  schema: z.string().refine(isIPv4, 'must be an IPv4 address, such as 10.0.0.2'),
  fallback: '10.0.0.2',
};
const joinToken = (fallback: string): Question => ({ text: "The join token's file", schema: line, fallback });

const FIRST_QUESTIONS: Record<string, Question> = {
  provisioner: {
    text: `What runs your containers (${PROVISIONERS.join(', ')})`,
    schema: z.enum(PROVISIONERS),
    choices: PROVISIONERS,
  },
  cloud: { text: `Where to rent machines (${CLOUDS.join(', ')})`, schema: z.enum(CLOUDS), choices: CLOUDS },
};

const OF_PROVISIONER: Record<Answers['provisioner'], Record<string, Question>> = {
  docker: {},
  swarm: {
    server,
    address: {
      text: "A manager's engine",
      schema: z
        .string()
        .refine((text) => parseAddress(text)?.scheme === 'unix', 'must be unix:///PATH; set any other in the config')
        .pipe(line as z.ZodString),
      fallback: 'unix:///var/run/docker.sock',
      rare: true,
    },
    joinToken: { ...joinToken('./join-token'), rare: true },
  },
  kubernetes: {
    server,
    k3sVersion: {
      text: "The server's version of k3s",
      schema: like(/^v\d+\.\d+\.\d+\+k3s\d+$/, 'a version such as v1.34.3+k3s1'),
      fallback: 'v1.34.3+k3s1',
    },
    kubeconfig: { text: 'The kubeconfig', schema: line, fallback: '/etc/rancher/k3s/k3s.yaml' },
    joinToken: joinToken('/var/lib/rancher/k3s/server/node-token'),
  },
  nomad: {
    server,
    address: {
      text: "Nomad's URL",
      schema: like(/^https:\/\/[\w.:[\]-]+\/?$/, 'an https:// URL, such as https://127.0.0.1:4646'),
      fallback: 'https://127.0.0.1:4646',
    },
  },
  exec: { clusterProgram: { text: 'Your program that reports and drains nodes', schema: line } },
};

function ofCloud({ cloud, provisioner }: Pick<Answers, 'cloud' | 'provisioner'>): Record<string, Question> {
  const optional = (text: string, schema: z.ZodType): Question => ({ text, schema, fallback: '' });
  const inVpc = {
    network: optional("A subnet's id", idOf('subnet')),
    firewall: optional("A security group's id", idOf('sg')),
    endpoint,
  };
  const type = (fallback: string): Question => ({ text: 'Machine types', schema: words, fallback });
  switch (cloud) {
    case 'hetzner':
      return {
        // The cheapest type is often sold out in a location, or in all.
        type: type('cx23,cpx22'),
        zone: { text: 'Locations', schema: words, fallback: 'fsn1,nbg1,hel1' },
        image: { text: 'Image', schema: line, fallback: 'debian-12', rare: true },
        sshKey: optional('The name of an SSH key in the project', line),
        // A scheduler's nodes join it over the private network.
        network: {
          text: 'The name of the private network',
          schema: line,
          fallback: 'server' in OF_PROVISIONER[provisioner] ? 'private' : '',
        },
        firewall: optional('The name of a firewall', line),
        endpoint,
      };
    case 'aws':
      return {
        region: region('eu-central-1'),
        type: type('m5.large'),
        zone: { ...optional('Availability zone', words), rare: true },
        image: {
          text: 'A Debian 12 image',
          schema: like(/^(ami-[\w-]+|resolve:ssm:[!-~]+)$/, 'an AMI id, or resolve:ssm: and the name of a parameter'),
          fallback: 'resolve:ssm:/aws/service/debian/release/12/latest/amd64',
        },
        sshKey: optional('The name of a key pair', line),
        ...inVpc,
      };
    case 'tencent':
      return {
        region: region('ap-singapore'),
        type: type('S5.MEDIUM4'),
        zone: { ...optional('Zone', words), rare: true },
        image: { text: 'The id of a Debian 12 image', schema: idOf('img') },
        sshKey: optional("An SSH key's id", idOf('skey')),
        ...inVpc,
      };
    case 'exec':
      return { cloudProgram: { text: 'Your program that creates and destroys machines', schema: line } };
  }
}

/** The questions that follow from the first two. `installation` is that of a config that is being replaced. */
function laterQuestions(
  chosen: Pick<Answers, 'cloud' | 'provisioner'>,
  installation: string | undefined,
): Record<string, Question> {
  return {
    pool: { text: "The pool's name", schema: label, fallback: 'web' },
    maxNodes: {
      text: 'The most machines to rent',
      schema: like(/^[1-9]\d{0,4}$/, 'a whole number from 1 to 99999'),
      fallback: '5',
    },
    // Two installations of one name in one account would take each other's machines.
    installation: {
      text: "This installation's name",
      schema: label,
      fallback: installation ?? `poolscale-${randomBytes(3).toString('hex')}`,
      rare: true,
    },
    ...ofCloud(chosen),
    ...OF_PROVISIONER[chosen.provisioner],
  };
}

export type Given = Partial<Record<keyof typeof INIT_FLAGS, string>>;
/** Asks until it has an answer: one of the choices, or text that `check` does not throw at. */
export type Ask = (question: Omit<Question, 'schema'> & { check?: (answer: string) => unknown }) => Promise<string>;

interface InterviewOptions {
  ask?: Ask;
  /** The questions to ask, where not all that are common. */
  only?: string[];
  installation?: string;
}

/** Takes each answer from its flag, else from `ask` where there is one, else from its default. */
export async function interview(given: Given, options: InterviewOptions = {}): Promise<Answers> {
  const flags = new Map(Object.entries(given));
  const answers = Object.fromEntries(Object.keys(INIT_FLAGS).map((key) => [key, ''])) as Answers;
  const answerAll = async (questions: Record<string, Question>): Promise<void> => {
    const open = Object.entries(questions).filter(([key]) => flags.get(key) === undefined);
    const missing = open.filter(([, { fallback }]) => fallback === undefined);
    if (!options.ask && missing.length > 0) {
      const needs = missing.map(
        ([key, { text }]) => `${flagOf(key)} is missing: ${text.charAt(0).toLowerCase()}${text.slice(1)}`,
      );
      throw new InputError(`init: ${needs.join('; ')}; give it, or run init on a terminal to be asked`);
    }
    for (const [key, question] of Object.entries(questions)) {
      const flag = flags.get(key);
      if (flag !== undefined) answers[key] = checked(flag, question, flagOf(key));
    }
    for (const [key, question] of open) {
      const ask = (options.only?.includes(key) ?? !question.rare) ? options.ask : undefined;
      const check = (answer: string): string => checked(answer, question, 'That');
      answers[key] = (await ask?.({ ...question, check })) ?? question.fallback ?? '';
    }
  };
  await answerAll(FIRST_QUESTIONS);
  const later = laterQuestions(answers, options.installation);
  const stray = [...flags.keys()].find((key) => !(key in FIRST_QUESTIONS) && !(key in later));
  if (stray)
    throw new InputError(
      `init: ${flagOf(stray)} has no use with ${answers.provisioner} on ${answers.cloud}; remove it`,
    );
  await answerAll(later);
  return answers;
}

function checked(answer: string, { schema, fallback }: Question, name: string): string {
  if (answer !== '' || fallback !== '') validate(schema, answer, { path: [name] });
  return answer;
}
