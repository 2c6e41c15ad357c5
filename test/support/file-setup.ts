import { afterAll, afterEach } from 'vitest';
import { afterFile, afterTest } from './cleanup.js';

const environment = { ...process.env };

afterEach(() => Promise.all(afterTest.splice(0).map((undo) => undo())));
afterAll(async () => {
  await Promise.all(afterFile.splice(0).map((undo) => undo()));
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
});
