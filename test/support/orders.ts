import { orderRelease } from '../../src/scaler/operator/ownership.js';
import { orderRemoval } from '../../src/scaler/operator/remove.js';

export const removeMachine = async (...order: Parameters<typeof orderRemoval>) => (await orderRemoval(...order)).result;
export const releaseMachine = async (...order: Parameters<typeof orderRelease>) =>
  (await orderRelease(...order)).result;
