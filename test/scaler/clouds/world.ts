import type { IaasDriver } from '../../../src/iaas/driver.js';
import { listOffers } from '../../../src/scaler/offers.js';
import { aws } from '../../iaas/aws/setup.js';
import { hetzner } from '../../iaas/hetzner/setup.js';
import { tencent } from '../../iaas/tencent/setup.js';
import { useWorlds } from '../../support/world.js';

export const [A, B, C] = ['a', 'b', 'c'].map((letter) => `eu-central-1${letter}`);

/** A living machine, as its stand-in has it. */
interface Rented {
  id: string;
  name: string;
  labels: Record<string, string>;
  type: string;
  zone: string;
  image: string | number;
  spot: boolean;
}

/** Pool web on a real driver, named `cloud`, whose machines join the simulated cluster. */
async function worldOn(
  newWorld: ReturnType<typeof useWorlds>,
  cloud: { driver: IaasDriver; rented: () => Rented[] },
  templates: object[],
  rule: object,
) {
  const ruleWith = (own: object[]) => ({
    ...{ minNodes: 0, keepPaidHour: false, ...rule },
    templates: own.map((template) => ({ iaas: 'cloud', ...template })),
  });
  const world = await newWorld({ rule: ruleWith(templates), iaas: () => ({ cloud: cloud.driver }) });
  const advance = world.cluster.advance.bind(world.cluster);
  world.cluster.advance = () => {
    world.cloud.machines.clear();
    for (const { id, name, labels } of cloud.rented())
      world.cloud.machines.set(id, { id, name, labels, state: 'running', addresses: {} });
    advance();
  };
  return {
    ...{ world, rented: cloud.rented },
    useTemplates: (...own: object[]) => world.setRule(ruleWith(own)),
    /** One pass, with work for this many nodes. */
    growTo(nodes: number) {
      world.cluster.setLoad('web', nodes * 4);
      return world.pass();
    },
    /** As a process that has just started sees them. */
    offers: async () => (await listOffers((await world.instance({ sharesConnection: true })).app)).offers,
  };
}

export function useCloudWorlds() {
  const newWorld = useWorlds();
  return {
    async onAws(templates: object[], rule = {}, { queue = false } = {}) {
      const { cloud, clock, driverWith } = await aws();
      const driver = driverWith(queue ? { interruptionQueue: cloud.queueUrl } : {});
      const rented = () =>
        cloud.living().map((one) => ({ ...one, name: one.tags.Name, labels: one.tags, spot: Boolean(one.spot) }));
      return { cloud, clock, driver, ...(await worldOn(newWorld, { driver, rented }, templates, rule)) };
    },
    async onHetzner(templates: object[], rule = {}) {
      const { cloud, driver } = await hetzner();
      const rented = () =>
        cloud.servers.map((one) => ({ ...one, id: `${one.id}`, zone: one.location, image: one.imageId, spot: false }));
      return { cloud, ...(await worldOn(newWorld, { driver, rented }, templates, rule)) };
    },
    async onTencent(templates: object[], rule = {}) {
      const { cloud, driver } = await tencent();
      const rented = () =>
        cloud.living().map((one) => ({ ...one, labels: one.tags, spot: one.chargeType === 'SPOTPAID' }));
      return { cloud, ...(await worldOn(newWorld, { driver, rented }, templates, rule)) };
    },
  };
}
