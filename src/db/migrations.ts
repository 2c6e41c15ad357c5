import type { Db } from 'mongodb';
import { z } from 'zod';
import type { Machine } from '../model/machine.js';
import { DEFAULT_POOL, templateSchema } from '../model/rule.js';
import { makesAlike, rentsAlike, templateId } from '../model/template.js';
import type { Migration } from './migrate.js';

/** The first takes version 1 to version 2. Only ever append, and add a fixture of each version to test/db/fixtures. */
export const MIGRATIONS: Migration[] = [{ description: 'each machine records its template', run: identifyTemplates }];

async function identifyTemplates(db: Db, fence: () => Promise<void>): Promise<void> {
  const rules = await db.collection<{ _id: string; pool?: string; templates?: unknown }>('rules').find().toArray();
  const templatesOf = new Map(
    rules.map(({ _id, pool = _id, templates }) => [pool, z.array(templateSchema).safeParse(templates).data ?? []]),
  );
  const machines = db.collection<Machine>('machines');
  for await (const { _id, pool, template, metadata } of machines.find({ templateId: { $exists: false } })) {
    const templates = templatesOf.get(pool) ?? templatesOf.get(DEFAULT_POOL) ?? [];
    const candidates = [templates[template ?? -1], ...templates].filter((each) => each !== undefined);
    const own =
      candidates.find((each) => makesAlike(each, metadata)) ?? candidates.find((each) => rentsAlike(each, metadata));
    if (!own) continue;
    await fence();
    await machines.updateOne({ _id }, { $set: { templateId: templateId(own) } });
  }
}
