import type { Backlog } from '../../demand/queue.js';
import type { Listing } from '../../iaas/inventory.js';
import { doubtAboutClouds, doubtAboutCluster } from '../../machines/doubt.js';
import type { Machine } from '../../model/machine.js';
import { underRule } from '../../model/observation.js';
import type { Plan } from '../../model/plan.js';
import type { Labels, ObservedService, Snapshot, Unit } from '../../model/snapshot.js';
import type { ClusterView } from '../../provision/provisioner.js';
import { unsupportedIn } from '../../rules/conflicts.js';
import { remember } from '../../util/collections.js';
import { SharedDeadline, unlessSlow } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { type Clouds, provisionerNamed, type ScalerContext } from '../context.js';
import { planWithOutlook } from '../plan/index.js';
import type { Outlook } from '../plan/outlook.js';
import { SERVICE_ERROR } from '../plan/services/index.js';
import type { Learnt } from '../pool-store.js';
import type { PoolUse } from '../usage/sampler.js';
import { assignUnits } from './assign.js';
import { Breakers } from './breakers.js';
import { type Catalogue, readCatalogue } from './catalogue.js';
import { type DeadStranger, deadStrangers } from './dead-strangers.js';
import { withDisputes, withStrandings } from './disputes.js';
import { markKeptMembers, type PoolGroup, readGroups } from './groups.js';
import { withForecast } from './load.js';
import { readUse, withUse } from './measured.js';
import { isStopped, lookForMissing, type Mismatches, mismatchesOf } from './mismatches.js';
import { withNeighbours } from './neighbours.js';
import { type Findings, judgeNewNodes } from './new-nodes.js';
import { markWorkInFlight, type MergedNode, mergeNodes, type PoolView } from './nodes.js';
import { type Rename, renamesOf } from './renames.js';
import { markRunners } from './runners.js';
import { readServices, type ServiceReadings, withServices } from './services.js';
import { snapshotOf } from './snapshot.js';
import { machinesOf, type PoolRecord, type Stored } from './stored.js';
import { type Watch, watchOf } from './watch.js';

/** A last resort: each provisioner has shorter limits of its own. */
const LONGEST_READ_MS = 300_000;
/** How long a pool waits for another, which may hang on its cloud, to tell which gets a unit that is tied to neither. */
const LONGEST_PEER_WAIT_MS = 3000;

/** All that is known of a pool at one moment, and the plan that follows from it. */
export interface Reading {
  record: PoolRecord;
  /** By IaaS. */
  listings: Map<string, Listing>;
  groups: Map<string, PoolGroup>;
  catalogue?: Catalogue;
  mismatches: Mismatches;
  errors: string[];
  watch: Watch;
  renames: Rename[];
  /** Those of `errors` about machines whose IaaS or provisioner has left the config. */
  stranded: string[];
  /** These are absent where the provisioner could not be read. */
  view?: PoolView;
  nodes?: MergedNode[];
  provisioner?: string;
  /** Why an answer of its cluster or of a cloud can't be believed. */
  doubt?: string;
  deadStrangers?: DeadStranger[];
  findings?: Findings;
  breakers?: Breakers;
  learnt?: Learnt;
  use?: PoolUse;
  /** Those of `errors` that stop only a service. */
  serviceErrors?: string[];
  /** Its `demand` could not be read. */
  isDemandUnknown?: boolean;
  /** These two are absent too where the pool has no usable rule. */
  snapshot?: Snapshot;
  plan?: Plan;
  /** Beside a plan, until it has been announced. */
  outlook?: () => Outlook;
}

type Survey = Omit<Reading, 'plan' | 'outlook'>;

export interface ReadOptions {
  /** Ask the cluster and the clouds' groups themselves, and no cache. */
  fresh: boolean;
  /** Even so, a cluster's watch will do. Listing a large cluster takes seconds, which growth need not wait for. */
  trustsWatch?: boolean;
  /** Nothing is stored. */
  isPreview?: boolean;
  /** Measure use even where no rule goes by it. */
  measuresAll?: boolean;
  /** How long a cluster may take to answer. */
  longestReadMs?: number;
  signal: AbortSignal;
}

type DatedView = Pick<ClusterView, 'pools' | 'unassigned'> & { asOf: number; cluster: ClusterView };

/** Reads pools against one state of the database, asking each provisioner once for all of them. */
export class Reader {
  private readonly limits = new Map<string, SharedDeadline>();
  private readonly views = new Map<string, Promise<DatedView>>();
  private readonly poolViews = new Map<string, Promise<PoolView>>();
  private readonly surveys = new Map<string, Promise<Survey>>();
  private readonly signals = new Map<string, Promise<number>>();
  private readonly assignments = new Map<string, Promise<Map<string, Unit[]>>>();

  constructor(
    private readonly context: ScalerContext,
    readonly stored: Stored,
    private readonly options: ReadOptions,
  ) {}

  view(name: string): Promise<DatedView> {
    return remember(this.views, name, async () => {
      const { provisioner } = provisionerNamed(this.context, name);
      const startedAt = this.context.clock.now();
      const machines = machinesOf(this.context, name, this.stored.machines);
      const { fresh, trustsWatch, signal } = this.options;
      const templateLabels = (): Labels[] => this.stored.rules.templateLabels();
      const request = { machines, fresh: fresh && !trustsWatch, templateLabels, signal };
      const view = await this.limitOf(name).on(provisioner.observe(request));
      const { pools, unassigned, lagMs = 0 } = view;
      return { pools, unassigned, cluster: view, asOf: startedAt - lagMs };
    });
  }

  /** Puts a question to a pool's cluster. The wait is on record meanwhile, so that a hang shows before it times out. */
  async ask<Answer>(record: PoolRecord, provisioner: string, question: () => Promise<Answer>): Promise<Answer> {
    const wait = { record, provisioner, since: this.context.clock.now() };
    if (!this.options.isPreview) this.context.observing.add(wait);
    try {
      return await question();
    } catch (error) {
      throw new Error(`stale: provisioner ${provisioner} could not be read: ${messageOf(error)}`, { cause: error });
    } finally {
      this.context.observing.delete(wait);
    }
  }

  /** The pool's last reading, where it was at rest and nothing that it rests on has changed. */
  async readIfSteady(record: PoolRecord): Promise<Reading | undefined> {
    const { clouds, queues, steady, clock } = this.context;
    if (queues.has(record.pool) || !steady.has(record.pool, clock.now())) return undefined;
    const view = await this.poolView(record).catch(() => undefined);
    if (!view || (await this.view(view.provisioner)).unassigned?.length) return undefined;
    return steady.recall(record, view, currentListings(clouds));
  }

  /** Never rejects for a fault of the pool, its clouds or its cluster: those are in `errors`. */
  async read(record: PoolRecord): Promise<Reading> {
    const surveying = this.survey(record);
    this.surveys.set(record.pool, surveying);
    const hasServices = record.rule?.enabled && record.rule.services?.length;
    const [survey, services] = await Promise.all([surveying, hasServices ? this.readServices(record) : undefined]);
    const { snapshot: base, provisioner = '' } = survey;
    if (!base) return survey;
    const pending = [...(base.pending ?? []), ...((await this.assignment(provisioner)).get(record.pool) ?? [])];
    const neighbours = (await this.view(provisioner)).cluster.neighbours?.(record.pool) ?? [];
    const whole = withNeighbours(
      { ...base, pending: survey.breakers?.mark(pending) ?? pending },
      neighbours,
      this.stored,
    );
    const marked = withStrandings(withDisputes(whole, survey), survey);
    const served = services && withServices(marked, survey, services, this.stored.rules);
    const snapshot = await withForecast(
      this.context,
      served?.snapshot ?? marked,
      this.stored,
      (await this.view(provisioner)).pools,
    );
    const reading: Reading = Object.assign({}, survey, { snapshot });
    try {
      Object.assign(reading, planWithOutlook(snapshot));
    } catch (error) {
      reading.errors = [...reading.errors, messageOf(error)];
    }
    if (!served) return reading;
    const refused = reading.plan?.reasons.flatMap(({ code, message }) => (code === SERVICE_ERROR ? message : [])) ?? [];
    const serviceErrors = [...served.errors, ...refused];
    return Object.assign(reading, { serviceErrors, errors: [...reading.errors, ...serviceErrors] });
  }

  private async survey(record: PoolRecord): Promise<Survey> {
    const { context } = this;
    const errors = record.error ? [record.error] : [];
    const wanted = cloudsOf(context.clouds, record);
    const [view, backlog, catalogue, groups] = await Promise.all([
      this.poolView(record).catch((error: unknown) => {
        // Without a rule there is nothing that the pool fails to do.
        if (record.rule) errors.push(messageOf(error));
      }),
      this.backlog(record).catch(
        (error: unknown) => void errors.push(`stale: demand could not be read: ${messageOf(error)}`),
      ),
      readCatalogue(context.clouds, record, context),
      readGroups(context, record, this.options.fresh),
      ...wanted.map((name) => context.clouds.get(name)?.inventory.read() ?? Promise.resolve()),
    ]);
    this.options.signal.throwIfAborted();
    const listings = currentListings(context.clouds);
    await lookForMissing(context.clouds, record, { listings, groups }, this.options.signal);
    const unlisted = [
      ...wanted.map((name) => ({ what: `iaas ${name}`, listing: listings.get(name) })),
      ...[...groups.values()].map(({ name, listing }) => ({ what: `group ${name}`, listing })),
    ].filter(({ listing }) => !listing?.startedAt || listing.error !== undefined);
    for (const { what, listing } of unlisted)
      if (listing?.error !== undefined) errors.push(`${what}: ${listing.error}`);
    // Wrong credentials fail the listing and each template alike.
    const isRepeat = (error: string): boolean => unlisted.some(({ listing }) => error.endsWith(`: ${listing?.error}`));
    if (record.rule?.enabled) errors.push(...catalogue.errors.filter((error) => !isRepeat(error)));

    const mismatches = mismatchesOf(context.clouds, this.stored, record, { listings, groups });
    const renamed = renamesOf(context, { record, listings, groups, view: view ?? undefined });
    errors.push(...renamed.stranded);
    const watch = watchOf(context, record);
    const survey: Survey = { record, catalogue, listings, groups, mismatches, errors, watch, ...renamed };
    if (!view) return survey;

    const stopped = (machine: Machine): boolean => isStopped(context.clouds, machine);
    // A view may be older than a machine's joining.
    const due = record.machines.filter(({ joinedAt }) => !(Number(joinedAt) > view.asOf));
    const doubt =
      doubtAboutCluster(view.provisioner, view.nodes, due, stopped) ??
      doubtAboutClouds(mismatches.missing, record.machines);
    const missing = new Set(mismatches.missing.map(({ _id }) => _id));
    const sources = { record, watch, doubt, view, catalogue, missing, isStopped: stopped };
    const merged = markRunners(mergeNodes(sources), backlog ?? undefined, this.stored.machines);
    const nodes = markKeptMembers(markWorkInFlight(merged, record), groups);
    Object.assign(survey, { view, provisioner: view.provisioner, nodes, doubt });
    const { rule } = record;
    if (!rule) return survey;
    const { provisioner } = provisionerNamed(context, view.provisioner);
    const unsupported = rule.enabled ? unsupportedIn(rule, view.provisioner, provisioner) : undefined;
    if (unsupported !== undefined) return Object.assign(survey, { errors: [...errors, unsupported] });
    const use = await readUse(context, record, view, this.options);
    survey.deadStrangers = await deadStrangers(context.clouds, this.stored, survey, this.options.signal);

    const { unassigned = [] } = await this.view(view.provisioner);
    const waiting = new Map([...view.pending, ...unassigned].map((unit) => [unit.id, unit]));
    const findings = judgeNewNodes(nodes, sources, rule, waiting);
    const breakers = new Breakers(record, findings, new Set(waiting.keys()), watch.now);
    const stoppedBy = renamed.stranded[0] ?? renamed.renames[0]?.message;
    const queued = backlog?.waiting;
    const parts = { rule, groups, findings, breakers, queued, stoppedBy, unlisted: unlisted.map(({ what }) => what) };
    const judged = { nodes: findings.nodes, findings, breakers, use, isDemandUnknown: !queued };
    const { snapshot, learnt } = snapshotOf(context, { ...sources, ...parts });
    return Object.assign(survey, judged, { snapshot: withUse(snapshot, use), learnt });
  }

  /** The cluster's services and the rule's signals. Each signal is read once for all pools. */
  private readServices(record: PoolRecord): Promise<ServiceReadings> {
    const observe = async (): Promise<ObservedService[]> => {
      const { name } = provisionerNamed(this.context, record.rule?.provisioner);
      const { cluster } = await this.view(name);
      return this.limitOf(name).on(cluster.services?.(record.pool) ?? Promise.resolve([]));
    };
    return readServices(this.context, record, {
      observe,
      read: (name, source) => remember(this.signals, name, () => source.read(this.options.signal)),
    });
  }

  private limitOf(provisioner: string): SharedDeadline {
    const { signal, longestReadMs: ms = LONGEST_READ_MS } = this.options;
    return remember(this.limits, provisioner, () => new SharedDeadline({ what: 'it', ms, signal }));
  }

  private async backlog({ pool, rule }: PoolRecord): Promise<Backlog> {
    const queue = rule?.enabled ? this.context.queues.get(pool) : undefined;
    return (await queue?.read(this.options.signal)) ?? { waiting: [], like: {} };
  }

  private poolView(record: PoolRecord): Promise<PoolView> {
    const { pool, rule, machines } = record;
    return remember(this.poolViews, pool, async () => {
      const wanted = rule ? rule.provisioner : machines.find((m) => m.provisioner)?.provisioner;
      const { name } = provisionerNamed(this.context, wanted);
      return this.ask(record, name, async () => {
        const { cluster, asOf } = await this.view(name);
        const observed = await this.limitOf(name).on(cluster.read(pool));
        return { ...observed, nodes: underRule(observed.nodes, rule), provisioner: name, asOf };
      });
    });
  }

  /** Which pool gets each of a cluster's waiting units that are tied to none. */
  private assignment(provisioner: string): Promise<Map<string, Unit[]>> {
    return remember(this.assignments, provisioner, async () => {
      const { pools, unassigned = [] } = await this.view(provisioner);
      if (unassigned.length === 0) return new Map<string, Unit[]>();
      const records = [...new Set([...this.stored.pools, ...pools])]
        .sort()
        .map((pool) => this.stored.of(pool))
        .filter(({ rule }) => rule?.enabled && (rule.provisioner ?? provisioner) === provisioner);
      if (records.length < 2) return new Map(records.map(({ pool }) => [pool, unassigned]));
      const surveys = records.map((record) => remember(this.surveys, record.pool, () => this.survey(record)));
      await unlessSlow(Promise.all(surveys), LONGEST_PEER_WAIT_MS);
      const done = await Promise.all(surveys.map((survey) => Promise.race([survey, Promise.resolve(undefined)])));
      const takers = records.map((record, index) => ({ record, snapshot: done[index]?.snapshot }));
      return assignUnits(unassigned, takers);
    });
  }
}

/** Of a pool of which only the database has been heard. */
export function emptyReading(context: ScalerContext, record: PoolRecord, errors: string[]): Reading {
  const mismatches = { strays: [], missing: [], taken: [] };
  const watch = watchOf(context, record);
  return { record, listings: new Map(), groups: new Map(), mismatches, watch, renames: [], stranded: [], errors };
}

/**
 * The clouds whose listing a pool waits for. One that names none may have lost its ledger, and one whose IaaS has left the
 * config may find it under another name, so those wait for all.
 */
export function cloudsOf(clouds: Clouds, { rule, machines }: PoolRecord): string[] {
  const named = new Set([...(rule?.templates ?? []), ...machines].map(({ iaas }) => iaas));
  const isLost = named.size === 0 || machines.some(({ iaas }) => !clouds.has(iaas));
  return [...new Set([...named, ...(isLost ? clouds.keys() : [])])];
}

export function currentListings(clouds: Clouds): Map<string, Listing> {
  const listings = new Map<string, Listing>();
  for (const [name, cloud] of clouds) {
    const listing = cloud.inventory.peek();
    if (listing) listings.set(name, listing);
  }
  return listings;
}
