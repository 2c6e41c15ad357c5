import { availableParallelism } from 'node:os';

// test/real/run.sh sets this, inside the namespaces that those tests need.
const real = Boolean(process.env.POOLSCALE_REAL_WORK);
const timeout = real ? 300_000 : 120_000;

export default {
  test: {
    include: ['test/**/*.test.ts'],
    exclude: real ? [] : ['test/real/**'],
    globalSetup: 'test/support/global-setup.mjs',
    setupFiles: 'test/support/file-setup.ts',
    // A worker's files share its loaded modules and its mongod. Most tests wait for other processes.
    isolate: false,
    maxWorkers: availableParallelism() + 1,
    testTimeout: timeout,
    hookTimeout: timeout,
  },
};
