import type { History } from '../../events/history.js';
import type { Machine } from '../../model/machine.js';
import { type Node, type Reason, stateOf, type Unit } from '../../model/snapshot.js';
import { defined, groupBy } from '../../util/collections.js';
import { InputError } from '../../util/errors.js';
import { formatDuration, formatMoney, listSome, plural } from '../../util/format.js';
import { nearest } from '../../util/input/validate.js';
import { errorReason } from '../health.js';
import { nameOf, reason, unitText } from '../plan/wording.js';
import type { MergedNode } from '../read/nodes.js';
import type { Reading } from '../read/reading.js';
import type { Explanation } from '../reports.js';
import { NO_RULE } from '../visit.js';
import { pinOf, Prospects } from './prospects.js';

const MOST_NAMED = 10;
/** A daemon or a container may have one name on every node. */
const MOST_ANSWERS = 50;
const ORIGINS: Record<Machine['origin'], string> = {
  created: 'Rented',
  adopted: 'Adopted by an operator, and made',
  orphan: "Found with this installation's label, and made",
  group: 'Launched by its group',
};

/** Something in a pool that goes by one of these names. */
interface Subject {
  names: (string | undefined)[];
  explain(prospects: Prospects): Promise<Account> | Account;
}
type Account = Omit<Explanation, 'pool'>;

/** An answer for each pool, node, machine, unit and service that has this name or id. */
export async function explain(history: History, readings: Reading[], name: string): Promise<Explanation[]> {
  const subjects = readings.flatMap((reading) => subjectsIn(history, reading).map((one) => ({ ...one, reading })));
  const found = subjects.filter(({ names }) => names.includes(name)).slice(0, MOST_ANSWERS);
  if (found.length === 0) {
    const like = nearest(
      name,
      subjects.flatMap(({ names }) => names.filter((each) => each !== undefined)),
    );
    const unread = readings.filter(({ nodes }) => !nodes).map(({ record }) => record.pool);
    const hints = [
      like && `did you mean "${like}"?`,
      unread.length > 0 && `Pool ${listSome(unread)} could not be read; "poolscale status" says why.`,
      '"poolscale event list" has what has gone.',
    ];
    throw new InputError(
      `no pool, node, machine, unit or service is named ${name}; ${hints.filter(Boolean).join(' ')}`,
    );
  }
  return Promise.all(
    found.map(async (one) => ({ pool: one.reading.record.pool, ...(await one.explain(Prospects.of(one.reading))) })),
  );
}

/** For an answer from a reading that is `seconds` old. `cause` is why there is no newer one, where there should be. */
export function asLastRead(answer: Explanation, seconds: number, cause?: Reason): Explanation {
  const age = `${formatDuration(Math.round(seconds))} ago`;
  return {
    ...answer,
    summary: `As read ${age}: ${answer.summary}`,
    losses: answer.losses && [...answer.losses, `whatever it has taken on since it was read, ${age}`],
    next: cause ? [cause, ...answer.next] : answer.next,
  };
}

function subjectsIn(history: History, reading: Reading): Subject[] {
  const { record, snapshot, view } = reading;
  const hosts = reading.nodes ?? record.machines.map(outOfSight);
  const waiting = (snapshot ?? view)?.pending ?? [];
  const running = hosts.flatMap((host) => (host.node.units ?? []).map((unit) => ({ unit, host })));
  const apps = [...waiting, ...running.map(({ unit }) => unit)].flatMap(({ app, id }) =>
    app === id ? [] : (app ?? []),
  );
  const services = new Set([...apps, ...(record.rule?.services ?? []).map(({ name }) => name)]);
  return [
    { names: [record.pool], explain: () => ofPool(reading) },
    ...hosts.map((host): Subject => {
      const { node, machine } = host;
      const names = [node.id, node.name, machine?._id, machine?.name, machine?.cloudId];
      return { names, explain: (prospects) => ofNode(history, reading, host, prospects) };
    }),
    ...waiting.map((unit): Subject => ({
      names: [unit.id, unit.name],
      explain: (prospects) => ofWaiting(unit, prospects),
    })),
    ...running.map(({ unit, host }): Subject => ({
      names: [unit.id, unit.name],
      explain: (prospects) => ({
        kind: 'unit',
        name: nameOf(unit),
        summary: `Unit ${unitText(unit)} runs on ${nameOf(host.node)}.`,
        next: prospects.ofRunning(unit, host),
      }),
    })),
    ...Array.from(services, (name): Subject => {
      const isOwn = ({ app }: Unit): boolean => app === name;
      return {
        names: [name],
        explain: (prospects) =>
          ofService(
            name,
            running.filter(({ unit }) => isOwn(unit)),
            waiting.filter(isOwn),
            prospects,
          ),
      };
    }),
  ];
}

/** A machine of a pool whose cluster could not be read. */
function outOfSight(machine: Machine): MergedNode {
  return { machine, node: { id: machine._id, state: 'unready', unseen: true, units: null, ...machine.price } };
}

function ofPool({ record: { pool, machines, rule }, nodes, plan, errors }: Reading): Account {
  const size = nodes ? plural(nodes.length, 'node') : `${plural(machines.length, 'machine')}, and could not be read`;
  const next = [...errors.map(errorReason), ...(plan?.reasons ?? (rule || errors.length > 0 ? [] : [NO_RULE]))];
  return { kind: 'pool', name: pool, summary: `Pool ${pool} has ${size}.`, next };
}

async function ofNode(history: History, reading: Reading, host: MergedNode, prospects: Prospects): Promise<Account> {
  const { node, machine } = host;
  const event = machine && (await history.origin(machine.pool, machine._id));
  const work = node.units?.filter((unit) => !unit.daemon);
  const runs = work ? `runs ${plural(work.length, 'unit')}` : 'what it runs is unknown';
  const origin = machine && [originOf(machine, node, reading.watch.now), event?.reasons[0]?.message];
  return defined<Account>({
    kind: 'node',
    name: nameOf(node),
    machine: machine?._id,
    state: stateOf(node),
    summary: `Node ${nameOf(node)} ${reading.nodes ? `is ${stateOf(node)}` : "can't be seen"}, and ${runs}.`,
    origin: origin?.filter(Boolean).join(' ') ?? 'It joined the pool without poolscale.',
    event: event?._id.toHexString(),
    work: work?.length ? listSome(work.map(nameOf), MOST_NAMED) : undefined,
    losses: lossesOf(host),
    next: [...prospects.ofNode(host), ...(reading.plan ? [] : reading.errors.map(errorReason))],
  });
}

function originOf({ origin, createdAt, metadata }: Machine, { pricePerHour, currency }: Node, now: number): string {
  const age = formatDuration(Math.max(0, Math.round((now - +createdAt) / 1000)));
  const kind = [metadata.iaas, metadata.group, metadata.type, metadata.zone].filter(Boolean).join(' ');
  const price = pricePerHour === undefined ? '' : `, at ${formatMoney(pricePerHour, currency)} an hour`;
  return `${ORIGINS[origin]} ${age} ago (${kind})${price}.`;
}

/** What can't be seen is taken to be as it was last seen. */
function lossesOf({ node, machine }: MergedNode): string[] {
  const work = node.units?.filter((unit) => !unit.daemon) ?? [];
  const pinned = work.flatMap((unit) => (pinOf(unit) ? `${nameOf(unit)}, which ${pinOf(unit)}` : []));
  const loose = work.filter((unit) => !pinOf(unit)).map(nameOf);
  const isUnread = node.units === null;
  const seen = isUnread || (work.length === 0 && node.state === 'unready') ? machine?.lastSeen : undefined;
  return [
    pinned.length > 0 && listSome(pinned, MOST_NAMED),
    loose.length > 0 && `${plural(loose.length, 'running unit')}: ${listSome(loose, MOST_NAMED)}`,
    seen?.pinned !== undefined && `${seen.pinned}, a job or a unit with local data, as last seen`,
    Boolean(seen?.units) && 'the work that it ran when it was last seen',
    isUnread && !seen?.units && "whatever it runs, which can't be read",
    Boolean(node.localData ?? machine?.localData) && 'the local data on its disk',
  ].filter((loss) => loss !== false);
}

function ofWaiting(unit: Unit, prospects: Prospects): Account {
  const said = unit.waitsBecause ? [reason('scheduler-says', `Its scheduler says: ${unit.waitsBecause}`)] : [];
  const summary = `Unit ${unitText(unit)} waits for a place.`;
  return { kind: 'unit', name: nameOf(unit), summary, next: [prospects.ofWaiting(unit), ...said] };
}

function ofService(name: string, running: { host: MergedNode }[], waiting: Unit[], prospects: Prospects): Account {
  const hosts = Array.from(
    groupBy(running, ({ host }) => nameOf(host.node)),
    ([host, own]) => `${own.length} on ${host}`,
  );
  const where = hosts.length > 0 ? ` (${listSome(hosts, MOST_NAMED)})` : '';
  const waits = Array.from(
    groupBy(waiting, (unit) => prospects.ofWaiting(unit).message),
    ([message, units]) =>
      reason(prospects.ofWaiting(units[0] as Unit).code, `${listSome(units.map(nameOf), 3)}: ${message}`),
  );
  const count =
    prospects.ofService(name) ??
    reason('not-scaled', "It is not among the rule's services, so poolscale leaves its count alone");
  return {
    kind: 'service',
    name,
    summary: `Service ${name} has ${plural(running.length, 'running unit')}${where}, and ${waiting.length || 'none'} waiting.`,
    next: [...waits.slice(0, MOST_NAMED), count],
  };
}
