import {
  barredUnits,
  type Miss,
  type Misses,
  nextTrialAt,
  openingMisses,
  standingMisses,
  withMiss,
} from '../../machines/breaker.js';
import { holdsWork } from '../../machines/sighting.js';
import type { Machine } from '../../model/machine.js';
import type { Reason, TemplateLimit, Unit } from '../../model/snapshot.js';
import { metadataOf } from '../../model/template.js';
import { defined } from '../../util/collections.js';
import { formatDuration } from '../../util/format.js';
import { mendAndResume } from '../plan/grow/growth-reasons.js';
import { COPIES } from '../plan/grow/offers.js';
import { labelsText, reason } from '../plan/wording.js';
import type { OpenBreaker } from '../reports.js';
import { identityOf } from './templates.js';
import type { Findings } from './new-nodes.js';
import type { PoolRecord } from './stored.js';

/** What a pool's misses let it rent at present. */
export class Breakers {
  /** As they are to be stored. Those of a template that has changed are left out. */
  readonly misses: Misses = {};
  readonly open: OpenBreaker[] = [];
  readonly limits: TemplateLimit[] = [];
  private readonly hashes: string[];
  private readonly barred: Map<string, string[]>;
  /** Barred units that a trial is due or under way for. */
  private readonly onTrial = new Set<string>();
  private readonly refusedBy: Map<string, string[]>;

  constructor(
    private readonly record: PoolRecord,
    private readonly findings: Findings,
    waiting: ReadonlySet<string>,
    private readonly now: number,
  ) {
    this.hashes = record.templates.map((template) => identityOf(template)?.hash ?? '');
    this.refusedBy = new Map(findings.refusals.map(({ unit, nodes }) => [unit, nodes]));
    const all = { ...record.state.misses };
    for (const [{ templateHash: hash }, miss] of findings.judged)
      if (miss && hash !== undefined) all[hash] = withMiss(all[hash] ?? [], miss);
    for (const [hash, misses] of Object.entries(all)) {
      if (this.hashes.length > 0 && !this.hashes.includes(hash)) continue;
      const successes = findings.successes.filter(({ machine }) => machine.templateHash === hash);
      const standing = standingMisses(misses, successes, waiting);
      if (standing.length > 0) this.misses[hash] = standing;
    }
    this.barred = barredUnits(this.misses, waiting);
    for (const [hash, misses] of Object.entries(this.misses)) this.weighTemplate(hash, openingMisses(misses));
    if (this.barred.size > 0) this.weighUnits();
  }

  /** The pending units, with the nodes and the templates that have failed each. */
  mark(pending: Unit[]): Unit[] {
    if (this.barred.size + this.refusedBy.size === 0) return pending;
    const misses = Object.values(this.misses).flat();
    const lastMiss = new Map(misses.flatMap((miss) => miss.units.map((unit) => [unit, miss])));
    return pending.map((unit) => {
      const refusedBy = this.refusedBy.get(unit.id);
      const miss = lastMiss.get(unit.id);
      if (!miss) return refusedBy ? { ...unit, refusedBy } : unit;
      const barred = this.onTrial.has(unit.id) ? [] : (this.barred.get(unit.id) ?? []);
      const barredFrom =
        this.hashes.length > 0
          ? this.hashes.flatMap((hash, index) => (barred.includes(hash) ? index : []))
          : barred.slice(0, 1).map(() => COPIES);
      return defined({ ...unit, refusedBy, barredFrom, refusedBecause: `${miss.machine} ${miss.cause}` });
    });
  }

  /** Whether a new machine of this template, for these units, is a trial. */
  trialKind(hash: string, units: string[]): Machine['trial'] {
    if (units.length > 0 && units.every((unit) => this.barred.has(unit))) return 'units';
    return openingMisses(this.misses[hash] ?? []).length > 0 ? 'template' : undefined;
  }

  private weighTemplate(hash: string, row: Miss[]): void {
    const last = row.at(-1);
    if (!last) return;
    const at = nextTrialAt(row, this.record.waitNewNodeMs);
    const isDue = this.isDue(at) && !this.unproven().some((machine) => machine.templateHash === hash);
    const indexes = this.hashes.flatMap((each, index) => (each === hash ? index : []));
    for (const template of indexes.length > 0 ? indexes : [undefined]) {
      const source = this.record.templates[template ?? -1];
      const which = defined({ template, metadata: source ? metadataOf(source) : last.metadata });
      this.limits.push({ ...which, most: Number(isDue) });
      this.open.push({ ...which, misses: row.length, cause: `${last.machine} ${last.cause}`, nextTrialAt: at });
    }
  }

  /** One unit stands for all that are barred, so a trial is one machine. They take turns. */
  private weighUnits(): void {
    const trials = this.unproven().filter(({ trial }) => trial);
    for (const unit of trials.flatMap(({ rentedFor = [] }) => rentedFor)) this.onTrial.add(unit);
    const misses = Object.values(this.misses)
      .flat()
      .filter(({ units }) => units.some((unit) => this.barred.has(unit)));
    if (trials.length > 0 || !this.isDue(nextTrialAt(misses, this.record.waitNewNodeMs))) return;
    const units = [...this.barred.keys()].sort();
    this.onTrial.add(units[misses.filter(({ trial }) => trial).length % units.length] ?? '');
  }

  /** No trial adds to useless nodes that have yet to be given back. */
  private isDue(at: Date): boolean {
    const { findings, record, now } = this;
    const useless = findings.nodes.filter(({ node }) => node.useless && node.state !== 'unready' && !holdsWork(node));
    return at.getTime() <= now && useless.length <= Math.max(1, record.rule?.minNodes ?? 0);
  }

  /** The machines that have yet to show whether they are misses. */
  private unproven(): Machine[] {
    const { record, findings } = this;
    const isOpenCase = (machine: Machine): boolean =>
      machine.state === 'active' && machine.rentedFor !== undefined && !findings.judged.has(machine);
    return record.machines.filter((machine) => ['creating', 'booting'].includes(machine.state) || isOpenCase(machine));
  }
}

export function breakerReason(
  pool: string,
  { template, metadata, misses, cause, nextTrialAt }: OpenBreaker,
  now: number,
): Reason {
  const wait = Math.ceil((+nextTrialAt - now) / 1000);
  const kind = `${template === undefined ? 'like' : `of templates[${template}],`} ${labelsText(metadata)}`;
  const message =
    `${misses} new machines in a row (${kind}) were of no use: ${cause}. So its breaker is open: only one trial ` +
    `machine is rented at a time${wait > 0 ? `, the next in ${formatDuration(wait)}` : ''}`;
  return reason('breaker-open', message, { fix: mendAndResume(pool) });
}
