import { isDeepStrictEqual } from 'node:util';
import type { Db } from 'mongodb';
import { z } from 'zod';
import { isBilled, type Life, lifeOf } from '../model/billing.js';
import { SPOT } from '../model/choice.js';
import type { Machine } from '../model/machine.js';
import { DEFAULT_POOL, type Template, templateSchema } from '../model/rule.js';
import type { Labels, Price } from '../model/snapshot.js';
import { makesAlike, rentsAlike, templateId } from '../model/template.js';
import { defined } from '../util/collections.js';
import { META, metaOf } from './meta.js';
import type { Migration } from './migrate.js';

/** The first takes version 1 to version 2. Only ever append, and add a fixture of each version to test/db/fixtures. */
export const MIGRATIONS: Migration[] = [
  { description: 'each machine records its template', run: identifyTemplates },
  {
    description: 'spot machines record their market, and the bill begins with what the ledger and the events know',
    run: (db, fence) => recordMarkets(db, fence).then(() => beginBill(db, fence)),
  },
];

async function readTemplates(db: Db): Promise<(pool: string) => Template[]> {
  const rules = await db.collection<{ _id: string; pool?: string; templates?: unknown }>('rules').find().toArray();
  const byPool = new Map(
    rules.map(({ _id, pool = _id, templates }) => [pool, z.array(templateSchema).safeParse(templates).data ?? []]),
  );
  return (pool) => byPool.get(pool) ?? byPool.get(DEFAULT_POOL) ?? [];
}

async function identifyTemplates(db: Db, fence: () => Promise<void>): Promise<void> {
  const templatesOf = await readTemplates(db);
  const machines = db.collection<Machine>('machines');
  for await (const { _id, pool, template, metadata } of machines.find({ templateId: { $exists: false } })) {
    const templates = templatesOf(pool);
    const candidates = [templates[template ?? -1], ...templates].filter((each) => each !== undefined);
    const own =
      candidates.find((each) => makesAlike(each, metadata)) ?? candidates.find((each) => rentsAlike(each, metadata));
    if (!own) continue;
    await fence();
    await machines.updateOne({ _id }, { $set: { templateId: templateId(own) } });
  }
}

async function recordMarkets(db: Db, fence: () => Promise<void>): Promise<void> {
  const templatesOf = await readTemplates(db);
  const machines = db.collection<Machine>('machines');
  for await (const { _id, pool, template = -1, metadata } of machines.find({ origin: 'created' })) {
    const own = templatesOf(pool)[template];
    if (own?.spot !== true || !rentsAlike(own, { ...metadata, market: SPOT })) continue;
    await fence();
    await machines.updateOne({ _id }, { $set: { 'metadata.market': SPOT } });
  }
}

/** The parts of an event that tell of machines. */
interface PastEvent {
  target: { value: string };
  startTime: Date;
  endTime?: Date;
  nodes?: { name: string; iaas: string; cloudId?: string; state: string }[];
  plan?: { add?: { metadata: Labels; template?: number }[] };
  rule?: { templates?: Price[] };
}

/** An event has no price but what its rule stated, so a machine that only events know gets that of its like in the ledger. */
async function beginBill(db: Db, fence: () => Promise<void>): Promise<void> {
  const machines = await db
    .collection<Machine>('machines')
    .find({ cloudId: { $exists: true } })
    .toArray();
  const inLedger = new Set(machines.map(({ iaas, cloudId }) => `${iaas}/${cloudId}`));
  const lives = machines.filter((machine) => !isBilled(machine)).map((machine) => lifeOf(machine, machine.stateSince));
  const begun = new Map<string, Machine>();
  const events = db
    .collection<PastEvent>('events')
    .find({ 'nodes.cloudId': { $exists: true } }, { sort: { startTime: 1 } });
  for await (const { target, startTime: createdAt, endTime = createdAt, nodes = [], plan, rule } of events) {
    // The machines of one event are listed as they ended, so which was which can be told only if they were alike.
    const [first, ...others] = plan?.add ?? [];
    const { metadata = {}, template = -1 } = others.every((other) => isDeepStrictEqual(other, first))
      ? (first ?? {})
      : {};
    const like = machines.find(
      (other) => metadata.type && other.metadata.type === metadata.type && other.iaas === metadata.iaas,
    );
    const { pricePerHour, currency, billing } = rule?.templates?.[template] ?? {};
    const price = { ...like?.price, ...defined({ pricePerHour, currency, billing }) };
    for (const { name, iaas, cloudId, state } of nodes) {
      const key = `${iaas}/${cloudId}`;
      if (cloudId === undefined || inLedger.has(key)) continue;
      const machine =
        begun.get(key) ?? ({ pool: target.value, name, iaas, cloudId, createdAt, metadata, price } as Machine);
      if (['gone', 'released'].includes(state)) {
        if (begun.delete(key) || first) lives.push(lifeOf(machine, endTime));
      } else begun.set(key, machine);
    }
  }
  for (const { _id, ...life } of lives) {
    await fence();
    await db.collection<Life>('lives').updateOne({ _id }, { $setOnInsert: life }, { upsert: true });
  }
  await metaOf(db).updateOne({ ...META, billedSince: { $exists: false } }, { $set: { billedSince: new Date() } });
}
