import { availableParallelism } from 'node:os';

/** The files of each `--mode`. test/real/run.sh runs the real ones, inside the namespaces that they need. */
const FILES = {
  test: { include: ['test/**/*.test.ts'], exclude: ['test/real/**', '**/*.slow.test.ts'] },
  slow: { include: ['test/**/*.slow.test.ts'], testTimeout: 600_000 },
  real: { include: ['test/real/*.test.ts'], testTimeout: 300_000, hookTimeout: 300_000 },
  record: { include: ['test/db/record-fixture.ts'] },
};

export default ({ mode }) => ({
  test: {
    globalSetup: 'test/support/global-setup.mjs',
    setupFiles: 'test/support/file-setup.ts',
    // A worker's files share its loaded modules and its mongod. Most tests wait for other processes.
    isolate: false,
    maxWorkers: availableParallelism() + 2,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    ...FILES[mode],
  },
});
