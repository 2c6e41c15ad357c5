import { afterAll, afterEach, beforeAll } from 'vitest';
import { IMAGE as AMI, startAws } from './aws/index.js';
import { newWorkspace } from './cli.js';
import { exampleIn } from './exec.js';
import { startHetzner } from './hetzner/index.js';
import { type Mongo, startMongo } from './mongo.js';
import { IMAGE, startTencent } from './tencent/index.js';

/** A template that each stand-in can rent. */
export const TEMPLATES = {
  hetzner: { iaas: 'hetzner', type: 'cx23', zone: 'fsn1', image: 'debian-12' },
  aws: { iaas: 'aws', type: 'm5.large', image: AMI },
  tencent: { iaas: 'tencent', type: 'S5.MEDIUM4', zone: 'ap-singapore-1', image: IMAGE, currency: 'EUR' },
};
export type CloudName = keyof typeof TEMPLATES;

/** The built command line with stand-in clouds, whose machines join pool web of the example's cluster. */
async function newSite(mongo: Mongo, names: CloudName[], closers: (() => unknown)[]) {
  const onCreate = ({ id }: { id: string | number }) => cluster.join('web', id);
  const [hetzner, aws, tencent] = [
    await startHetzner({ onCreate }),
    await startAws({ onCreate }),
    await startTencent({ onCreate }),
  ];
  const sections = {
    hetzner: { token: hetzner.token, endpoint: hetzner.url },
    aws: aws.section,
    tencent: tencent.section,
  };
  const { url, db } = mongo.database();
  const config = {
    installation: 'test',
    mongodb: { url },
    provisioners: { tiny: { type: 'exec', command: ['./cluster.mjs'] } },
    iaas: Object.fromEntries(names.map((type) => [type, { type, ...sections[type] }])),
  };
  const cli = newWorkspace(undefined, aws.env);
  closers.push(cli.remove, hetzner.close, aws.close, tencent.close);
  const cluster = exampleIn(cli.folder);
  const configure = (changes: object) => cli.write('poolscale.yaml', { ...config, ...changes });
  configure({});
  await cluster.load('web', 0);
  const useTemplates = (...templates: object[]) =>
    cli.applyRules({ pool: 'web', maxContainerCount: 4, scaleDownAfter: 0, keepPaidHour: false, templates });
  return { cli, db, cluster, hetzner, aws, tencent, config, configure, useTemplates };
}

/** Starts a mongod for the test file, and gives the function that makes a site with these clouds in its config. */
export function useSites() {
  const closers: (() => unknown)[] = [];
  let mongo: Mongo;
  beforeAll(async () => void (mongo = await startMongo()));
  afterEach(async () => {
    for (const close of closers.splice(0)) await close();
  });
  afterAll(() => mongo.stop());
  return (...names: CloudName[]) => newSite(mongo, names, closers);
}

export type Site = Awaited<ReturnType<typeof newSite>>;
