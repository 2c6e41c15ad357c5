import { afterAll, afterEach } from 'vitest';
import { AWS_ISOLATION } from './aws/index.js';
import { afterFile, afterTest } from './cleanup.js';

// Here, since a shared module runs only for a worker's first file.
Object.assign(process.env, AWS_ISOLATION);
const environment = { ...process.env };

afterEach(() => Promise.all(afterTest.splice(0).map((undo) => undo())));
afterAll(async () => {
  await Promise.all(afterFile.splice(0).map((undo) => undo()));
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
});
