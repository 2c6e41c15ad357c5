import { mkdirSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, test } from 'vitest';
import { createKubernetesProvisioner } from '../../src/provision/kubernetes/index.js';
import type { Provisioner } from '../../src/provision/provisioner.js';
import { pluginContext } from '../support/plugin.js';
import { describeCases } from './kubernetes-placement/cases.js';
import { scenarioOf } from './kubernetes-placement/scenario.js';
import { Stage } from './kubernetes-placement/stage.js';
import { newTally, Trial } from './kubernetes-placement/trial.js';
import { type Kubernetes, startKubernetes } from './support/kubernetes.js';

// The planner against the real kube-scheduler, on ordinary cases and on seeded random clusters and workloads.

const { KUBERNETES_SEEDS = '36', KUBERNETES_FIRST_SEED = '1', KUBERNETES_FAILURES } = process.env;
const SEEDS = Array.from({ length: Number(KUBERNETES_SEEDS) }, (_, index) => Number(KUBERNETES_FIRST_SEED) + index);

let kube: Kubernetes;
let stage: Stage;
let provisioner: Provisioner;
let kubeconfig: string;
const tally = newTally();
const connect = (section = {}) => createKubernetesProvisioner({ kubeconfig, ...section }, pluginContext());

beforeAll(async () => {
  kube = await startKubernetes({ bare: true });
  stage = new Stage(kube);
  await stage.open();
  kubeconfig = kube.kubeconfig('poolscale', await kube.tokenOf('poolscale', 'poolscale'));
  provisioner = connect();
});

afterAll(async () => {
  console.log(JSON.stringify(tally));
  stage?.close();
  await provisioner?.close?.();
  await kube?.close();
});

describeCases(() => ({ kube, stage, connect }));

test.for(SEEDS)('the scheduler bears out each plan for seed %i', async (seed, { onTestFailed }) => {
  const trial = new Trial(stage, provisioner, scenarioOf(seed), tally);
  onTestFailed(() => {
    if (!KUBERNETES_FAILURES) return;
    mkdirSync(KUBERNETES_FAILURES, { recursive: true });
    writeFileSync(`${KUBERNETES_FAILURES}/${seed}.json`, JSON.stringify(trial.snapshot ?? {}));
  });
  await trial.run();
});
