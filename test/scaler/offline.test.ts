import { expect, test } from 'vitest';
import fc from 'fast-check';
import { parseRule } from '../../src/model/rule.js';
import { parseSnapshots } from '../../src/model/snapshot-file.js';
import { planPool } from '../../src/scaler/plan/index.js';
import { plan, withRule } from '../../src/scaler/plan/offline.js';
import { preview } from '../../src/scaler/preview.js';
import { useWorlds, WEB_RULE, type World } from '../support/world.js';
import { awsGroup, useGroupWorlds } from './group-world.js';

const newWorld = useWorlds();
const newGroupWorld = useGroupWorlds();

const limits = fc.record(
  {
    minNodes: fc.nat(3),
    maxNodes: fc.integer({ min: 3, max: 8 }),
    maxHourlyCost: fc.constantFrom(0.01, 0.03, 0.3),
    headroom: fc.nat(6),
  },
  { requiredKeys: ['minNodes'] },
);

/** Plans a pool live, and from its snapshot as JSON, under its own rule and under another. Gives the reasons' codes. */
async function compare(world: World, templates: object[], load: number, own: object, other: object) {
  await world.setRule({ ...own, templates });
  world.cluster.setLoad('web', load);
  const { app } = await world.instance();
  // Reasons tell for how long a wait goes on.
  const now = app.clock.now();
  app.clock.now = () => now;
  const unsaved = { ...WEB_RULE, ...other, templates: templates.toReversed() };
  const [[live], [underOther]] = [await preview(app), await preview(app, { unsavedRules: [unsaved] })];
  const file = JSON.parse(JSON.stringify(live.snapshot));
  expect(plan(file)).toEqual(live.plan);
  expect(planPool(withRule(parseSnapshots([file], 'file')[0], parseRule(unsaved)))).toEqual(underOther.plan);
  expect(live.plan?.cost?.currency).toBeDefined();
  await app.close();
  return live.plan!.reasons.map(({ code }) => code);
}

async function codesOver(world: World, templates: object[]) {
  const codes: string[] = [];
  const property = fc.asyncProperty(fc.nat(30), limits, limits, async (load, own, other) => {
    codes.push(...(await compare(world, templates, load, own, other)));
  });
  await fc.assert(property, { seed: 1, numRuns: 25, endOnFailure: true });
  return codes;
}

test("a snapshot plans as the live pool does, with its cloud's prices", async () => {
  const templates = ['small', 'large'].map((type) => ({ iaas: 'sim', type }));
  const world = await newWorld({ rule: { templates } });
  await world.withNodes(4, 2, 1);
  expect(await codesOver(world, templates)).toEqual(expect.arrayContaining(['max-hourly-cost', 'surplus', 'no-slots']));
});

test("and within the bounds of a cloud's own group", async () => {
  const templates = [{ iaas: 'cloud', group: 'web', pricePerHour: 0.001, currency: 'USD' }];
  const { world, passAt } = await newGroupWorld(await awsGroup({ min: 2, max: 4, desired: 3 }), { templates });
  await passAt(12);
  await passAt(12);
  expect(await codesOver(world, templates)).toContain('group-bounds');
});
