import { afterAll, afterEach, beforeAll, describe } from 'vitest';
import { describeProvisionerContract } from '../provision/contract.js';
import { connectionTests } from './docker-provisioner/connections.js';
import { contractHarness } from './docker-provisioner/contract.js';
import { failedMoveTests } from './docker-provisioner/failed-moves.js';
import { clearPair, startPair, stopPair } from './docker-provisioner/fixture.js';
import { interruptedMoveTests } from './docker-provisioner/interrupted-moves.js';
import { measuringTests } from './docker-provisioner/measuring.js';
import { moveTests } from './docker-provisioner/moves.js';
import { observationTests } from './docker-provisioner/observation.js';

// The topics are one test file so that they share two engines and a registry.
beforeAll(startPair);
afterEach(clearPair);
afterAll(stopPair);

describe('moving', moveTests);
describe('a move that fails', failedMoveTests);
describe('a move that is interrupted', interruptedMoveTests);
describe('observing', observationTests);
describe('measuring', measuringTests);
describeProvisionerContract('Docker', contractHarness, {
  cordon: false,
  pending: false,
  watch: false,
  membership: false,
});
describe('connecting', connectionTests);
