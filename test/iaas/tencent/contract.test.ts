import type { GroupSizes } from '../../../src/model/machine.js';
import { defined } from '../../../src/util/collections.js';
import { CLUSTER, type StandInGroup } from '../../support/tencent/index.js';
import { describeDriverContract } from '../contract.js';
import { describeGroupContract, GROUP_SIZES } from '../group-contract.js';
import { TEMPLATE, tencent, tencentGroup } from './setup.js';

describeDriverContract('Tencent', async () => {
  const { cloud, driver, newDriver } = await tencent();
  const secret = 'the-key-of-another-account';
  return {
    driver,
    template: TEMPLATE,
    pageSize: 100,
    addMachine: (name, tags) => cloud.addInstance({ name, tags }),
    machineNames: () => cloud.living().map(({ name }) => name),
    loseNextCreateReply: () => cloud.loseReply('RunInstances'),
    throttle: cloud.throttle,
    sellOut: cloud.sellOut,
    exhaustQuota: () => Object.assign(cloud.settings, { instanceLimit: 0 }),
    garbleReads: () => cloud.succeed('DescribeInstances', { TotalCount: 0 }, Infinity),
    withWrongCredentials: () => ({ driver: newDriver({ secretKey: secret }), secret, setting: 'iaas.tc.secretKey' }),
    close: () => {},
  };
});

const KINDS: [string, Partial<StandInGroup>][] = [
  ['a Tencent Auto Scaling group', {}],
  ['a TKE node pool', { nodePool: {} }],
  ['a Tencent group that stops its members', { mode: 'WAKE_UP_STOPPED_SCALING' }],
];

for (const [title, fields] of KINDS) {
  describeGroupContract(title, async () => {
    const section = fields.nodePool ? { clusterId: CLUSTER } : {};
    const { cloud, clock, driver, group, sent } = await tencentGroup(
      { ...GROUP_SIZES, ...structuredClone(fields) },
      section,
    );
    const setBusy = (busy: boolean) =>
      group.nodePool ? (group.nodePool.state = busy ? 'updating' : 'normal') : (group.busy = busy);
    return {
      driver,
      group: group.id,
      unknownGroup: 'asg-missing1',
      now: clock.now,
      sizes: () => ({ min: group.min, max: group.max, desired: group.desired }),
      memberIds: () => cloud.membersOf(group).map((instance) => instance.id),
      sizesSent: () =>
        sent('ModifyAutoScalingGroup').map(
          ({ MinSize: min, MaxSize: max, DesiredCapacity: desired }) => defined({ min, max, desired }) as GroupSizes,
        ),
      addStranger: () => cloud.addInstance().id,
      loseNextResizeReply: () => cloud.loseReply('ModifyAutoScalingGroup'),
      loseNextRemoveReply: () => cloud.loseReply(/^(Remove|StopAutoScaling|DeleteCluster)Instances$/),
      sellOut: cloud.sellOut,
      startUpdating() {
        setBusy(true);
        return () => setBusy(false);
      },
      garbleReads: () => cloud.succeed('DescribeAutoScalingInstances', { TotalCount: 0 }, Infinity),
      close: () => {},
    };
  });
}
