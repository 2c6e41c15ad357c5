import { expect, test } from 'vitest';
import type { Machine } from '../../src/model/machine.js';
import { runPass } from '../../src/scaler/pass.js';
import { newGate } from '../support/wait.js';
import { intercept, useWorlds } from '../support/world.js';

const newWorld = useWorlds();

test('a reading of the ledger has each machine once, though their states change under it', async () => {
  const { app, db, ledger } = await newWorld();
  const keys = Array.from({ length: 200 }, (_, index) => `web-${1000 + index}`);
  await ledger.insertMany(keys.map((_id) => ({ _id, pool: 'web', state: 'booting' }) as Machine));
  // Databases may have this index.
  await ledger.createIndex({ state: 1, pool: 1 });
  // As a busy server does now and then, it lets writes in between any two documents.
  const yieldAfter = (internalQueryExecYieldIterations: number) =>
    db.admin().command({ setParameter: 1, internalQueryExecYieldIterations });
  const { was } = await yieldAfter(1);
  const readings: string[][] = [];
  for (let round = 0; round < 30; round++) {
    const writing = ledger.updateMany({}, { $set: { state: round % 2 === 0 ? 'active' : 'booting' } });
    const [machines] = await Promise.all([app.ledger.list(), writing]);
    readings.push(machines.map(({ _id }) => _id).sort());
  }
  await yieldAfter(was);
  expect(readings.filter((reading) => reading.join() !== keys.join())).toHaveLength(0);
});

test('a machine that a reading missed is not taken for a second one of its name', async () => {
  const world = await newWorld({ rule: { minNodes: 2 } });
  await world.withNodes(1, 0);
  await world.setRule({ enabled: false });
  intercept(world.app.ledger, 'list', async (proceed) => ((await proceed()) as Machine[]).slice(1));
  await Promise.all((await runPass(world.app, { patient: true })).flatMap(({ actions }) => actions));
  expect([world.cloud.machines.size, (await world.machines()).length]).toEqual([2, 2]);
  expect(await world.history()).toEqual([]);
});

test("a living event's work is not taken over because its lease, as it was read, has since run out", async () => {
  const world = await newWorld();
  const gate = newGate();
  const undo = intercept(world.cloud, 'create', async (proceed) => (undo(), await gate.pass(), proceed()));
  const { done } = await world.startPass();
  await gate.reached;
  // What a reading looks like after an observation that took longer than a lease.
  intercept(world.app.events, 'unfinished', async (proceed) =>
    ((await proceed()) as object[]).map((event) => ({ ...event, leaseUntil: new Date(0) })),
  );
  const [{ actions }] = await runPass(world.app, { patient: true });
  gate.open();
  await Promise.all([done, ...actions]);
  expect((await world.history()).map(({ action }) => action)).toEqual(['add']);
});
