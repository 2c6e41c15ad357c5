import type { Template } from '../model/rule.js';
import type { Labels } from '../model/snapshot.js';
import { ignore, kindOf } from '../plugin/errors.js';
import { findingsOf } from '../plugin/findings.js';
import { type Finding, ok, type Verdict, warning } from '../plugin/plugin.js';
import { messageOf } from '../util/errors.js';

/** Laid over an order. The user-data stays out, since it may hold secrets and a refusal may quote it. */
export const DRY_RUN = { DryRun: true, UserData: undefined };

/** One run of a cloud's checks. It has caches of its own, so that it sees the account as it is now. */
export abstract class Checker<Api> {
  protected readonly findings: Finding[] = [];

  constructor(
    protected readonly api: Api,
    protected readonly signal: AbortSignal,
    /** Those that a new machine would get, since a policy may go by them. */
    protected readonly labels: Labels = {},
  ) {}

  async run(template: Template | undefined): Promise<Finding[]> {
    await (template ? this.note('template', () => this.template(template)) : this.account());
    return this.findings;
  }

  protected abstract account(): Promise<void>;
  /** Notes a finding for each thing that the template names, and then judges the whole. */
  protected abstract template(template: Template): Promise<Verdict>;

  protected async note(subject: string, judge: () => Promise<Verdict>): Promise<void> {
    this.findings.push(...(await findingsOf(subject, this.signal, judge)));
  }

  protected async noteEach(setting: string, ids: string[], judge: (id: string) => Promise<Verdict>): Promise<void> {
    for (const id of ids) await this.note(`${setting} ${id}`, () => judge(id));
  }

  /** `send` gives the real order as a dry run. What passes with time, such as a lack of stock, is only a warning. */
  protected dryRun(send: () => Promise<unknown>): Promise<void> {
    const judge = (error: unknown): Verdict => {
      if (['capacity', 'quota', 'retry'].includes(kindOf(error) ?? '')) return warning(messageOf(error));
      throw error;
    };
    const sending = (): Promise<unknown> => send().catch(ignore('DryRunOperation'));
    return this.note('launch', () => sending().then(() => ok('is allowed, by a dry run'), judge));
  }

  protected get hasFailure(): boolean {
    return this.findings.some(({ status }) => status === 'failed');
  }
}
