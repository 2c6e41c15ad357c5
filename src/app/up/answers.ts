import { flagOf } from '../../rules/flags.js';
import { InputError } from '../../util/errors.js';
import { type Answers, type Ask, type Given, interview } from '../init/interview.js';
import { UP_FLAGS, type UpGiven } from './flags.js';
import { rulesFor } from './ports.js';
import type { State } from './state.js';

const PROVISIONERS = ['swarm', 'docker'];
const ASKED = ['pool', 'maxNodes', 'type', 'zone'];
/** Machines that exist are tied to these. */
const FIXED = ['provisioner', 'installation', 'pool', 'network'] as const;

export type Wishes = Pick<State, 'answers' | 'ports'>;

/** Takes each answer from its flag, else from the last run, else from `ask`, else from its default. */
export async function wishesFrom(flags: UpGiven, last: State | undefined, ask?: Ask): Promise<Wishes> {
  const { ports: givenPorts, ...given } = flags;
  if (givenPorts !== undefined) rulesFor(givenPorts);
  if (last) return { answers: await amended(last.answers, given), ports: givenPorts ?? last.ports };
  given.provisioner ??= await ask?.({ text: 'What runs your containers', choices: PROVISIONERS });
  const answers = await answered(given, ask);
  const text = 'Ports to open besides SSH, such as 80,443';
  const ports = givenPorts ?? (await ask?.({ text, fallback: '', check: rulesFor })) ?? '';
  return { answers: { ...answers, network: given.network || answers.installation }, ports };
}

function answered(given: Given, ask?: Ask): Promise<Answers> {
  const { provisioner, cloud = 'hetzner' } = given;
  if (provisioner === undefined)
    throw new InputError('up: --provisioner is missing: swarm or docker; give it, or run up on a terminal to be asked');
  if (!PROVISIONERS.includes(provisioner) || cloud !== 'hetzner')
    throw new InputError('up: sets up swarm or docker, on hetzner; for any other, start with "poolscale init"');
  return interview({ ...given, cloud }, { ask, only: ASKED });
}

async function amended(last: Answers, given: Given): Promise<Answers> {
  const fixed = FIXED.find((key) => (given[key] ?? last[key]) !== last[key]);
  if (fixed)
    throw new InputError(
      `up: this set-up has ${flagOf(fixed)} ${last[fixed]}, which can't change; leave the flag out, or run up in another folder`,
    );
  const earlier = Object.entries(last).filter(([key, value]) => key in UP_FLAGS && value !== '');
  return { ...(await answered({ ...Object.fromEntries(earlier), ...given })), server: last.server };
}
