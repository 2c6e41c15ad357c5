import { CancelledError } from '../../events/lease.js';
import type { Cloud } from '../../iaas/cloud.js';
import { renderUserData } from '../../iaas/user-data.js';
import { SupersededError } from '../../machines/ledger.js';
import { transition } from '../../machines/states.js';
import { newNoticeToken } from '../../machines/notice-token.js';
import { hasAlternatives, marketOf, narrowed } from '../../model/choice.js';
import { ownershipLabels } from '../../model/labels.js';
import { cloudFacts, type CloudMachine, type Machine, madeFacts } from '../../model/machine.js';
import type { Template } from '../../model/rule.js';
import type { Labels } from '../../model/snapshot.js';
import { makesAlike, templateLike } from '../../model/template.js';
import { IaasError, kindOf, UnansweredError, UnsureError } from '../../plugin/errors.js';
import { withRetry } from '../../plugin/retry.js';
import { defined } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { Redactor } from '../../util/redactor.js';
import type { BackoffSubject } from '../pool-store.js';
import { identityOf, templateOf } from '../read/templates.js';
import type { Job } from './job.js';
import { pollDelay } from './node-watch.js';

/** How long a machine may take to show after its create has answered with a failure. */
const LIST_LAG_MS = 5000;
/** Where the rule has other offers, a refused one is avoided for at least this long. */
export const AVOID_SECONDS = 180;

/** `creating` to `booting`, or to `dropped` if the cloud makes no machine. */
export async function create(job: Job, machine: Machine): Promise<Machine> {
  const creation = new Creation(job, machine);
  let made: CloudMachine;
  try {
    made = await job.limit(() => creation.obtain());
  } catch (error) {
    job.checkHolding();
    if (error instanceof SupersededError) throw error;
    const found = await creation.lookUpAfter(error);
    if (!found) return drop(job, creation.machine, error, creation.isUnanswered);
    made = found;
  }
  const booting = await creation.record(made);
  await job.step(booting, `created as ${made.id} at ${machine.iaas}; waiting for it to join`);
  return booting;
}

/** `creating` to `dropped`. */
export async function drop(job: Job, machine: Machine, error: unknown, isUnanswered = false): Promise<Machine> {
  const hasOthers = hasAlternatives(job.record.templates);
  const { scope, template, limit } = ruledOut(machine, error, hasOthers);
  const cause = messageOf(error);
  // Before the entry goes, or the next pass would see the shortage and order again at once.
  await job.backoffs.raise({ action: 'add', scope, template, limit }, cause, scope && hasOthers ? AVOID_SECONDS : 0);
  const kind = kindOf(error);
  await job.fail(machine._id, `not created: ${kind === 'quota' || kind === 'capacity' ? `${kind}: ` : ''}${cause}`);
  if (scope) job.refused.add(machine._id);
  return job.become(machine, 'dropped', { unanswered: isUnanswered || undefined });
}

/** The offer that the machine is of, as a back-off's scope. */
export function offerScope({ iaas, metadata }: Machine): Labels {
  const { type, zone, group } = metadata;
  return group === undefined ? (defined({ iaas, type, zone, market: marketOf(metadata) }) as Labels) : { iaas, group };
}

/**
 * What a refusal rules out: the offers under one limit, the whole account, one offer, or one offer as its template stands.
 * Any other failure holds all growth back.
 */
function ruledOut(machine: Machine, error: unknown, hasOthers: boolean): Omit<BackoffSubject, 'action'> {
  const { iaas, templateId } = machine;
  const { group } = machine.metadata;
  const scope = offerScope(machine);
  if (error instanceof IaasError && error.limit !== undefined)
    return { scope, template: templateId, limit: error.limit };
  if (kindOf(error) === 'quota') return { scope: { iaas } };
  if (kindOf(error) === 'capacity') return { scope, template: group === undefined ? templateId : undefined };
  return hasOthers && isRefusal(error) ? { scope, template: machine.templateHash } : {};
}

/** The attempts to have one ledger entry made into one machine. */
class Creation {
  private readonly labels: Labels;
  private readonly waitMs: number;
  /** Until when a machine that was asked for may be missing from the cloud's answers. */
  private visibleBy: number;
  /** A call may still be on its way, or be carried out. An earlier holder's always may. */
  isUnanswered: boolean;

  constructor(
    private readonly job: Job,
    public machine: Machine,
  ) {
    this.labels = ownershipLabels(machine.installation, machine.pool);
    this.waitMs = job.record.waitNewNodeMs;
    this.visibleBy = (machine.requestedAt?.getTime() ?? 0) + this.waitMs;
    this.isUnanswered = machine.requestedAt !== undefined;
  }

  private get cloud(): Cloud {
    return this.job.cloudOf(this.machine);
  }

  obtain(): Promise<CloudMachine> {
    const { job } = this;
    return withRetry(() => this.attempt(), {
      clock: job.clock,
      signal: job.signal,
      onRetry: (error, ms) =>
        void job.step(this.machine, `${error.message}; trying again in ${formatDuration(ms / 1000)}`),
    });
  }

  /** The machine, if a create that seemed to fail made one. Rejects if that can't be told, so that the entry stays. */
  async lookUpAfter(error: unknown): Promise<CloudMachine | undefined> {
    const { job, machine } = this;
    if (!machine.requestedAt) return undefined;
    const refused = isRefusal(error);
    const staying = async (cause?: unknown): Promise<Error> => {
      await job.backoffs.raise({ action: 'add' }, messageOf(error));
      return new Error(`${messageOf(error)}; whether it was created is unknown, so it stays in the ledger`, { cause });
    };
    let found: CloudMachine | undefined;
    try {
      const lagEnd = job.clock.now() + LIST_LAG_MS;
      found = await this.lookUp(job.heldSignal, () => {
        if (refused) return 0;
        return job.signal.aborted ? Math.min(this.visibleBy, lagEnd) : this.visibleBy;
      });
    } catch (lookUpError) {
      job.checkHolding();
      // A dropped entry is remembered, so even a machine that was made after all is found.
      if (refused) return undefined;
      throw await staying(lookUpError);
    }
    // Where a repeat is harmless, a later pass sends it, under the same name.
    const isAwaited = this.cloud.driver.repeatableCreate && job.clock.now() < +machine.createdAt + this.waitMs;
    if (!found && !refused && isAwaited && !job.signal.aborted) throw await staying();
    return found;
  }

  async record(made: CloudMachine): Promise<Machine> {
    const { job, machine } = this;
    try {
      // Even after a shutdown: the id is worth having, and the write is conditional.
      const facts = { ...cloudFacts(made, machine.metadata), ...madeFacts(made, job.clock.now()) };
      return await job.context.ledger.change(transition(machine, 'booting', { ...facts, backoff: undefined }));
    } catch (error) {
      // A successor has the entry. If this machine is a second one, its next listing shows that.
      this.cloud.inventory.expire();
      throw error;
    }
  }

  private async attempt(): Promise<CloudMachine> {
    const { job } = this;
    const { driver } = this.cloud;
    const found = this.machine.requestedAt && (await this.lookUp(job.signal, () => this.visibleBy));
    if (found && (found.state === 'running' || !driver.finish)) return found;
    // A repeat might make a second machine, which only the planner can find room for under the cap.
    if (!found && this.isUnanswered && !driver.repeatableCreate && job.record.rule?.maxHourlyCost !== undefined)
      throw new UnansweredError(`an earlier create got no answer, and nothing has come of it`);
    const { name, pool } = this.machine;
    const { userData: script, ...template } = this.template();
    if (found && driver.finish)
      return driver.finish(found, { name, pool, template, labels: this.labels, userData: script }, job.signal);

    const enrolment = await job.provisionerOf(this.machine).provisioner.enrol?.({ name, pool });
    const notice = script?.includes('poolscale.noticeToken') ? newNoticeToken() : undefined;
    const secret = { ...enrolment?.variables, ...(notice && { noticeToken: notice.token }) };
    const variables = { ...secret, name, pool };
    const userData = script === undefined ? undefined : await renderUserData(script, variables, job.context.secrets);
    const identities = [...this.machine.identities, ...(enrolment?.identity ? [enrolment.identity] : [])];
    await job.event.lease.fence();
    job.signal.throwIfAborted();
    // An earlier attempt may yet be the one that lands.
    const noticeKeys = notice ? [...(this.machine.noticeKeys ?? []), notice.key] : this.machine.noticeKeys;
    const attempt = { requestedAt: new Date(job.clock.now()), identities, noticeKeys };
    // Which version of an edited template made it can't be told, so it counts as outdated under any.
    const hash = identityOf(templateOf(job.record.templates, this.machine))?.hash;
    const isEdited = this.machine.buildHash !== undefined && hash !== this.machine.templateHash;
    this.machine = await job.update(this.machine, {
      ...attempt,
      ...(isEdited && { buildHash: 'unknown', writtenHash: undefined }),
    });
    void job.step(this.machine, `creating (${Object.values(this.machine.metadata).join(', ')})`);
    try {
      return await driver.create({ name, pool, template, labels: this.labels, userData }, job.signal);
    } catch (error) {
      // A cloud that takes repeats gives the same kind of error for a call that timed out as for one that it put off.
      const isCutOff = error instanceof UnansweredError || job.signal.aborted;
      this.isUnanswered ||= driver.repeatableCreate ? !isRefusal(error) : isCutOff;
      const lagEnd = job.clock.now() + Math.min(LIST_LAG_MS, this.waitMs / 3);
      this.visibleBy = isCutOff ? Math.max(lagEnd, Number(this.machine.requestedAt) + this.waitMs) : lagEnd;
      throw withoutSecrets(error, [userData ?? '', ...Object.values(secret)]);
    }
  }

  private template(): Template {
    const { job, machine } = this;
    const { rule } = job.record;
    if (job.resuming && !rule?.enabled) throw new IaasError('fatal', 'its pool no longer has an enabled rule');
    if (machine.template === undefined)
      return this.cloud.complete(templateLike(machine.metadata, machine.iaas), machine.pool);
    const template = templateOf(job.record.templates, machine);
    if (!template || !makesAlike(template, machine.metadata))
      throw new IaasError('fatal', 'its template is no longer in the rule');
    return narrowed(template, machine.metadata);
  }

  private async lookUp(signal: AbortSignal, until: () => number): Promise<CloudMachine | undefined> {
    const { clock } = this.job;
    const { driver } = this.cloud;
    for (const startedAt = clock.now(); ; await clock.sleep(pollDelay(clock.now() - startedAt), signal)) {
      const lastTry = driver.repeatableCreate || clock.now() >= until();
      const namesakes = await driver.find(this.machine.name, this.labels, signal);
      const found = namesakes.find(({ state }) => state !== 'deleting');
      if (found || lastTry) return found;
    }
  }
}

/** The cloud has answered that it makes no machine. */
function isRefusal(error: unknown): boolean {
  return ['capacity', 'quota', 'fatal'].includes(kindOf(error) ?? '') && !(error instanceof UnsureError);
}

/** A cloud or a script may quote the request in its error. */
function withoutSecrets(error: unknown, secrets: string[]): unknown {
  if (error instanceof CancelledError) return error;
  const redactor = new Redactor();
  for (const secret of secrets) redactor.add(secret);
  const message = redactor.redact(messageOf(error));
  if (error instanceof UnsureError) return new UnsureError(message);
  if (!(error instanceof IaasError)) return new Error(message);
  return Object.assign(new IaasError(error.kind, message, error.retryAfterMs), { limit: error.limit });
}
