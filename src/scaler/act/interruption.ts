import { evidenceOf, gate } from '../../machines/gate.js';
import type { Machine } from '../../model/machine.js';
import type { Node } from '../../model/snapshot.js';
import type { UnitMove } from '../../provision/provisioner.js';
import { isPinned } from '../plan/fit/usage.js';
import { movesOf } from '../plan/foresee.js';
import { workOn } from '../plan/pool.js';
import { planDrain } from '../plan/shrink/evacuation.js';
import { NOTICE_MARGIN_MS } from '../read/nodes.js';
import type { Reading } from '../read/reading.js';
import type { Decision } from './decision.js';
import { followUp } from './follow-up.js';
import { NO_ACTIONS, openMoves } from './from-plan.js';
import { lookAt } from './gate-checks.js';
import type { Job } from './job.js';
import { withMachines } from './moves.js';

const POLL_MS = 2000;
/** With this long left, units are evicted even if they must then wait, so that they can shut down in good order. */
const LAST_CALL_MS = 45_000;

const endOf = ({ replace }: Machine): number => Number(replace?.endsAt ?? 0);

/** What holds a node in other removals is lost with it in any case, and must not keep the rest there. */
function movablePart({ keep, localData, units, ...node }: Node): Node {
  return { ...node, units: units && units.filter((unit) => !isPinned(unit)) };
}

/** The moves off nodes that their cloud is about to end, as soon as their replacements give them room. */
export async function movesWhenThereIsRoom(job: Job, victims: Machine[]): Promise<UnitMove[]> {
  const { clock } = job;
  // Without a scheduler a unit has nowhere to wait.
  const hasScheduler = job.provisionerOf(victims[0]).provisioner.cordon !== undefined;
  const until = Math.min(...victims.map(endOf)) - (hasScheduler ? LAST_CALL_MS : 0);
  let nodes: Node[] = [];
  const prove = (reading: Reading): Decision | undefined => {
    const { snapshot } = reading;
    nodes = snapshot?.nodes.filter(({ id }) => victims.some(({ node }) => node === id)) ?? nodes;
    const ids = nodes.map(({ id }) => id);
    const others = snapshot?.nodes.filter(({ id }) => !ids.includes(id)) ?? [];
    const proof = snapshot && planDrain({ ...snapshot, nodes: [...others, ...nodes.map(movablePart)] }, ids);
    if (!proof || 'blocked' in proof) return undefined;
    const moves = movesOf(proof.transfers);
    return {
      kind: 'autoscale',
      action: 'remove',
      reasons: [],
      plan: { ...NO_ACTIONS, moves },
      moves: openMoves(reading, moves),
    };
  };
  for (let tries = 0; ; tries++) {
    const proven = await followUp(job, prove);
    if (proven) return withMachines(job, proven.decision.moves ?? []);
    if (clock.now() >= until) break;
    if (tries === 0) await job.event.step('closed; the drain waits until the units have room');
    await clock.sleep(POLL_MS, job.signal);
  }
  if (!hasScheduler) throw new Error('its units found no room in time');
  await job.event.step('there is still no room and the time is nearly up, so the units are evicted to wait for it');
  return victims.flatMap((victim) => {
    const ref = job.nodeOf(victim);
    return nodes
      .filter(({ id }) => id === ref.id)
      .flatMap(workOn)
      .map(({ id }) => ({ unit: id, from: ref, to: ref }));
  });
}

/**
 * A node that could not be emptied stays closed, and its units go on counting as demand, until its cloud has ended it. Gives
 * nothing if the notice turns out false, or on a cancel.
 */
export async function outlastNotice(job: Job, machine: Machine, cause: string): Promise<Machine | undefined> {
  const { clock } = job;
  const cloud = job.cloudOf(machine);
  await job.step(machine, `not emptied, so it stays closed until its cloud ends it: ${cause}`);
  let listedAt = clock.now();
  while (!job.signal.aborted && clock.now() < endOf(machine) + NOTICE_MARGIN_MS) {
    const isListed = await cloud.lookUp(machine, job.heldSignal).then(Boolean, () => true);
    if (isListed) listedAt = clock.now();
    const look = isListed ? undefined : await lookAt(job, machine).catch(() => undefined);
    const watched = { seconds: (clock.now() - listedAt) / 1000, needed: cloud.driver.goneAfterSeconds ?? 0 };
    const facts = { ground: 'gone', at: new Date(clock.now()), cloud: 'missing', watched } as const;
    const evidence = look && evidenceOf(machine, look.node, facts);
    if (evidence && gate(evidence).objection === undefined) {
      await job.fail(machine._id, `ended by its cloud before it was emptied: ${cause}`);
      return job.become(machine, 'forgetting', { evidence });
    }
    await clock.sleep(2 * POLL_MS, job.heldSignal);
  }
  return undefined;
}
