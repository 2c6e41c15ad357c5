import type { Template } from '../model/rule.js';
import { findingsOf } from '../plugin/findings.js';
import type { Finding, Verdict } from '../plugin/plugin.js';

/** One run of a cloud's checks. It has caches of its own, so that it sees the account as it is now. */
export abstract class Checker<Api> {
  protected readonly findings: Finding[] = [];

  constructor(
    protected readonly api: Api,
    protected readonly signal: AbortSignal,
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

  protected get hasFailure(): boolean {
    return this.findings.some(({ status }) => status === 'failed');
  }
}
