import { cloudStatus, evidenceOf, gate, NO_WAIT } from '../../machines/gate.js';
import { holdsWork } from '../../machines/sighting.js';
import { transition } from '../../machines/states.js';
import type { Evidence, Ground } from '../../model/evidence.js';
import { parseRule } from '../../model/rule.js';
import type { Node } from '../../model/snapshot.js';
import type { ActionResult } from '../act/action.js';
import { claim, type Decision } from '../act/decision.js';
import { drainOf, operatorDecision } from '../act/from-plan.js';
import { whyNotDestroyable } from '../act/gate-checks.js';
import { cloudNamed, type ScalerContext } from '../context.js';
import { withScaler } from '../plan/scalers/index.js';
import { planDrain } from '../plan/shrink/evacuation.js';
import type { Reading } from '../read/reading.js';
import type { PoolRecord } from '../read/stored.js';
import { idleMachine, machineNamed, operate } from './operate.js';

/** Drains and destroys a machine. With `force` it is destroyed as it is, along with whatever it holds. */
export async function removeMachine(context: ScalerContext, id: string, force: boolean): Promise<ActionResult> {
  const { _id: key, pool, provisioner } = await machineNamed(context, id);
  // Without a rule of its own the pool's units must still fit.
  const adjust = (record: PoolRecord): PoolRecord => {
    const rule = record.rule ?? parseRule({ enabled: false, provisioner });
    const machines = record.machines.map((machine) =>
      machine._id === key ? { ...machine, backoff: undefined } : machine,
    );
    return { ...record, machines, rule: withScaler(rule) };
  };
  return operate(context, pool, {
    adjust,
    async choose(reading, signal) {
      const machine = idleMachine(reading.record, key);
      if (machine.cloudId === undefined)
        throw new Error(`${key} is still being created; "poolscale run-once" settles that first`);
      const obstacle = await whyNotDestroyable(context.clouds, machine, signal);
      if (obstacle) throw new Error(`${key} ${obstacle}, so it is not removed`);
      const current = await cloudNamed(context.clouds, machine.iaas).lookUp(machine, signal);
      const order = `${context.owner} asked for ${key} to be removed${force ? ' by force' : ''}.`;
      const { observed, node: planned } = reading.nodes?.find((merged) => merged.machine?._id === key) ?? {};
      const node = observed?.id ?? machine.node;
      const decision = operatorDecision('remove', order, { remove: [node ?? key] });
      if (machine.state === 'forgetting' || (machine.state === 'destroying' && !force))
        return { ...decision, changes: [claim(machine)] };

      const facts = { at: new Date(context.clock.now()), cloud: cloudStatus(current), watched: NO_WAIT };
      const evidenceFor = (ground: Ground): Evidence =>
        evidenceOf(machine, observed, { ...facts, ground, doubt: reading.doubt });
      const condemning = (ground: Ground): Decision => {
        const forced = ground === 'forced' || undefined;
        const patch = { evidence: evidenceFor(ground), node, forced, provisioner: provisioner ?? reading.provisioner };
        return { ...decision, changes: [transition(machine, ground === 'gone' ? 'forgetting' : 'destroying', patch)] };
      };
      const passes = (ground: Ground): boolean => gate(evidenceFor(ground)).objection === undefined;
      if (force || (context.provisioners.size === 0 && !machine.joinedAt)) return condemning('forced');
      if (reading.nodes && passes('gone')) return condemning('gone');
      if (reading.nodes && !machine.joinedAt && !holdsWork(observed) && passes('never-joined'))
        return condemning('never-joined');
      return withDrain(decision, reading, key, planned);
    },
  });
}

function withDrain(decision: Decision, reading: Reading, key: string, node: Node | undefined): Decision {
  const refuse = (cause: string): Error =>
    new Error(`${key} can't be drained: ${cause.replace(/\.$/, '')}; --force destroys it with whatever it holds`);
  if (!node || !reading.snapshot) throw refuse(reading.errors.join('; '));
  if (node.state === 'unready') throw refuse(`its node is unready${node.problem ? ` (${node.problem})` : ''}`);
  const proof = planDrain(reading.snapshot, node.id);
  if ('blocked' in proof) throw refuse(proof.blocked);
  const plan = decision.plan && { ...decision.plan, moves: proof.moves };
  return { ...decision, plan, ...drainOf(reading, [node.id], proof.moves, 'operator') };
}
