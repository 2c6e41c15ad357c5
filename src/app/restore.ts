import type { Document } from 'mongodb';
import pLimit from 'p-limit';
import { META, metaOf } from '../db/meta.js';
import { amend } from '../machines/states.js';
import { isBilled, lifeOf } from '../model/billing.js';
import { INSTALLATION_LABEL } from '../model/labels.js';
import type { Machine } from '../model/machine.js';
import type { WrittenRule } from '../rules/store.js';
import { cloudNamed } from '../scaler/context.js';
import { orderRollout } from '../scaler/operator/replace.js';
import type { PoolState } from '../scaler/pool-store.js';
import { readStored } from '../scaler/read/stored.js';
import { defined, remember, Tally } from '../util/collections.js';
import { InputError, messageOf } from '../util/errors.js';
import { command } from '../util/format.js';
import { type CollectionName, type Counts, countsOf, type Header, type Progress, readBackup } from './backup.js';
import type { App } from './open.js';

const BATCH = 1000;

export interface Restored {
  /** When the backup was taken. */
  time: Date;
  restored: Counts;
  warnings: string[];
}

/**
 * Puts the backup's rules in place, and adds what the database lacks of the rest. What the database has is newer, so it
 * stays, and a daemon may run meanwhile. Safe to repeat.
 */
export async function restoreBackup(app: App, file: string, progress: Progress): Promise<Restored> {
  const { db } = app.database;
  const small = { machines: [] as Machine[], pools: [] as PoolState[], rules: [] as Document[] };
  let read = 0;
  const header = await readBackup(file, (name, document) => {
    if (name in small) (small[name as keyof typeof small] as Document[]).push(document);
    progress(++read);
  });
  if (header.installation !== app.installation) {
    const fix = `set "installation: ${header.installation}" in ${app.config.file}`;
    throw new InputError(`${file}: is of installation ${header.installation}, and this is ${app.installation}; ${fix}`);
  }
  const [tally, warnings] = [new Tally<CollectionName>(), [] as string[]];
  const insert = async (name: CollectionName, documents: Document[]): Promise<void> => {
    const writes = documents.map(({ _id, ...rest }) => ({
      updateOne: { filter: { _id: _id as never }, update: { $setOnInsert: rest }, upsert: true },
    }));
    if (writes.length > 0)
      tally.add(name, (await db.collection(name).bulkWrite(writes, { ordered: false })).upsertedCount);
  };

  const { formerNames } = header;
  if (formerNames?.length) await metaOf(db).updateOne(META, { $addToSet: { formerNames: { $each: formerNames } } });
  const batches = new Map<CollectionName, Document[]>();
  await readBackup(file, async (name, document) => {
    if (name in small) return;
    const batch = remember(batches, name, (): Document[] => []);
    if (batch.push(name === 'events' ? ended(document, header) : document) === BATCH)
      await insert(name, batch.splice(0));
    progress(++read);
  });
  for (const [name, batch] of batches) await insert(name, batch);
  const ledgered = await app.ledger.list();
  await pLimit(app.settings.concurrency).map(small.machines, async (machine) => {
    try {
      if (await restoreMachine(app, machine, ledgered, header)) tally.add('machines');
    } catch (error) {
      app.shutdown.throwIfAborted();
      warnings.push(`${machine.name} is left out of the ledger: ${messageOf(error)}`);
    }
  });
  tally.add('pools', await restorePools(app, small.pools));
  // Last, so that no pool is scaled before it has its machines and its pause.
  for (const { _id, ...rule } of small.rules) {
    const written = { pool: String(_id), ...rule } as WrittenRule;
    if ((await app.rules.save(written, app.owner)) !== 'unchanged') tally.add('rules');
  }
  if (tally.of('rules') > 0) warnings.push(...(await stopRollouts(app)));
  return { time: header.time, restored: countsOf(tally), warnings: warnings.sort() };
}

/** What an event was about to do must not be done now. */
function ended({ locks, leaseUntil, decision, openMoves, unfinished, ...event }: Document, { time }: Header): Document {
  const cutShort = {
    running: false,
    endTime: time,
    interrupted: true,
    error: 'interrupted: it was restored from a backup',
  };
  return event.running ? { ...event, ...cutShort } : event;
}

/** Only its pause and what it has learnt still hold. Timers start again. */
async function restorePools({ pools }: App, states: PoolState[]): Promise<number> {
  const present = new Map((await pools.list()).map((state) => [state._id, state]));
  const updates = states.flatMap(({ _id: pool, paused, learnt }) => {
    const $set = defined({
      paused: present.get(pool)?.paused ? undefined : paused,
      learnt: present.get(pool)?.learnt ? undefined : learnt,
    });
    return Object.keys($set).length > 0 ? { pool, update: { $set } } : [];
  });
  await pools.apply(updates);
  return updates.length;
}

/** An older template must not replace the machines that have been made since. Gives a warning for each pool. */
async function stopRollouts(app: App): Promise<string[]> {
  const [stored, machines] = await Promise.all([readStored(app), app.ledger.list()]);
  const pools = [...new Set(machines.map(({ pool }) => pool))].filter((pool) => stored.of(pool).rule?.replaceOutdated);
  const results = await Promise.all(pools.map((pool) => orderRollout(app, pool, { cancel: true })));
  return results.flatMap(({ pool, state }) =>
    state === 'stopped' ? `Pool ${pool} does not replace its outdated machines until ${command('roll', pool)}` : [],
  );
}

/** What a machine's label at its cloud does not tell. */
const UNLABELLED = [
  ...['origin', 'metadata', 'template', 'templateId', 'templateHash', 'writtenHash', 'buildHash', 'identities'],
  ...['noticeKeys', 'labels', 'trafficLabels', 'price', 'earlierPrices', 'billedFrom', 'cordoned'],
];
/** What else still holds of a machine, however old the backup is. */
const LASTING = [
  ...['_id', 'name', 'pool', 'iaas', 'installation', 'provisioner', 'createdAt', 'madeBy', 'cloudId', 'providerId'],
  ...['addresses', 'node', 'joinedAt', 'localData', 'keptBecause'],
];

function fieldsOf(machine: Machine, fields: string[]): Partial<Machine> {
  return Object.fromEntries(Object.entries(machine).filter(([field]) => fields.includes(field)));
}

/** A machine comes back only if its cloud shows it as this installation's, and then with nothing against it. */
async function restoreMachine(app: App, machine: Machine, ledgered: Machine[], { time }: Header): Promise<boolean> {
  const { ledger, clouds, shutdown, clock } = app;
  const { _id, iaas, cloudId, origin, metadata, lastSeen, joinedAt } = machine;
  if (!isBilled(machine)) return false;
  const present = ledgered.find((each) => each.iaas === iaas && each.cloudId === cloudId) ?? (await ledger.get(_id));
  if (present) {
    // A daemon may have found it again by its label.
    const knowsLess = present.origin === 'orphan' && origin !== 'orphan' && present.cloudId === cloudId;
    if (knowsLess) await ledger.apply([], [amend(present, fieldsOf(machine, UNLABELLED))]);
    return knowsLess;
  }
  const found = await cloudNamed(clouds, iaas).lookUp(machine, shutdown);
  if (!found) {
    if (!(await ledger.bill.has(lifeOf(machine, time)))) await ledger.bill.record([lifeOf(machine, time)]);
    return false;
  }
  if (!metadata.group && !cloudNamed(clouds, iaas).ownLabels.includes(found.labels[INSTALLATION_LABEL] ?? ''))
    throw new Error(
      `it lacks the installation's label, so it may have been released; "poolscale machine adopt" takes it over`,
    );
  const entry: Machine = {
    ...(fieldsOf(machine, [...UNLABELLED, ...LASTING]) as Machine),
    state: joinedAt ? 'active' : 'unjoined',
    stateSince: new Date(clock.now()),
    epoch: machine.epoch + 1,
    seen: true,
    // That it was empty then says nothing of now.
    lastSeen: lastSeen && { ...lastSeen, units: lastSeen.units || undefined },
  };
  await ledger.apply([entry], []);
  return true;
}
