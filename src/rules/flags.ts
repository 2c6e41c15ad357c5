/** The flags of `rule set`, each named after its field, with its value's placeholder and its meaning. */
export const RULE_FLAGS = {
  provisioner: ['<name>', 'where its nodes live'],
  maxContainerCount: ['<count>', 'count scaler: units a node'],
  maxMemoryRatio: ['<ratio>', "memory scaler: the share of a node's memory that units may reserve"],
  targetUsage: ['<cpu=share,memory=share>', 'usage scaler: the share of a node that units may really use'],
  usageWindow: ['<duration>', 'how long the highest measured use counts'],
  spareMemory: ['<size>', 'memory scaler: keep room for one more unit of this size'],
  defaultUnitMemory: ['<size>', 'memory of a unit that reserves none'],
  scaleDownRatio: ['<ratio>', 'slack needed before a removal, above 1'],
  minNodes: ['<count>', 'fewest ready and booting nodes'],
  maxNodes: ['<count>', 'most nodes'],
  scaleDownAfter: ['<duration>', 'how long a surplus must last'],
  maxRemoveAtOnce: ['<count|share>', 'most nodes that leave at once, such as 2 or 20%'],
  drainTimeout: ['<duration>', 'how long a drain may take'],
  waitNewNode: ['<duration>', 'how long a join may take'],
  headroom: ['<count|share>', 'spare capacity'],
  maxWaiting: ['<share>', "the share of the work's time that may be spent without a place, such as 0.1%"],
  maxHourlyCost: ['<amount>', "growth never takes the pool's hourly price past this"],
  minOnDemand: ['<count|share>', 'the nodes that are not spot, such as 2 or 30%'],
  maxPerSpotOffer: ['<count|share>', 'most spot nodes of one type in one zone'],
  maxNodeAge: ['<duration>', 'replace nodes this old'],
  repairAfter: ['<duration>', 'replace nodes that are unready this long'],
} as const;

/** Fields that are true or false. Each flag takes an optional value, as in `--prevent-rebalance false`. */
export const RULE_SWITCHES = {
  enabled: 'whether the rule acts',
  preventRebalance: 'never move units to even out the load',
  keepPaidHour: 'keep a surplus node to the end of its paid hour',
  consolidate: 'replace nodes by a cheaper set; a share such as 20% sets the least saving',
  replaceOutdated: 'replace the machines whose template has changed, without "poolscale roll"',
  evictEmptyDir: 'Kubernetes: an emptyDir volume does not keep its node',
  allowDowntime: 'Swarm and Nomad: a drain may stop the last copy of a service before its replacement runs',
  forecast: 'grow ahead of a daily or weekly pattern',
} as const;

export function flagOf(field: string): string {
  return `--${field.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}
