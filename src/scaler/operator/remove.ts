import { cloudStatus, evidenceOf, gate, NO_WAIT } from '../../machines/gate.js';
import { holdsWork } from '../../machines/sighting.js';
import { transition } from '../../machines/states.js';
import type { Evidence, Ground } from '../../model/evidence.js';
import { claim, type Decision } from '../act/decision.js';
import { operatorDecision } from '../act/from-plan.js';
import { whyNotDestroyable } from '../act/gate-checks.js';
import { cloudNamed, type ScalerContext } from '../context.js';
import { forOrderOn, idleMachine, machineNamed, RefusedError, start, type Started, withDrain } from './operate.js';

/** Drains and destroys a machine. With `force` it is destroyed as it is, along with whatever it holds. */
export async function orderRemoval(context: ScalerContext, id: string, force: boolean): Promise<Started> {
  const named = await machineNamed(context, id);
  const { _id: key, pool, provisioner } = named;
  return start(context, pool, {
    adjust: forOrderOn(named),
    async choose(reading, signal) {
      const machine = idleMachine(reading.record, key);
      if (machine.cloudId === undefined)
        throw new RefusedError(`${key} is still being created; "poolscale run-once" settles that first`);
      const obstacle = await whyNotDestroyable(context.clouds, machine, signal);
      if (obstacle) throw new RefusedError(`${key} ${obstacle}, so it is not removed`);
      const current = await cloudNamed(context.clouds, machine.iaas).lookUp(machine, signal);
      const order = `${context.owner} asked for ${key} to be removed${force ? ' by force' : ''}.`;
      const { observed } = reading.nodes?.find((merged) => merged.machine?._id === key) ?? {};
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
      return withDrain(decision, reading, key, 'operator', '; --force destroys it with whatever it holds');
    },
  });
}
