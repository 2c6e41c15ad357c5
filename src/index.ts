/** The package's exports: the planner, and the interfaces behind which a cloud or a cluster sits. */
import type { IaasDriver as BuiltInDriver } from './iaas/driver.js';
import type { GroupDriver as BuiltInGroups } from './iaas/group.js';

export type { Confirm, CreateRequest, OfferFacts as Offer } from './iaas/driver.js';
export type { Group, GroupFailure, Resize } from './iaas/group.js';
export type { Addresses, CloudMachine, GroupSizes } from './model/machine.js';
export type { KnownMachine, ObservedNode } from './model/observation.js';
export type * from './model/plan.js';
export { parseRule, type Rule, type RuleInput, type Taint, type Template } from './model/rule.js';
export type * from './model/snapshot.js';
export { IaasError, type IaasErrorKind } from './plugin/errors.js';
export type { Finding, PluginContext, PluginFactory } from './plugin/plugin.js';
export type * from './provision/provisioner.js';
export { planPool } from './scaler/plan/index.js';
export { plan, type SnapshotInput } from './scaler/plan/offline.js';

/** A driver that was written for 0.1.0 lacks these. */
type Added = 'lateSeconds' | 'setLaunching' | 'occupancy' | 'memberIdOf';
export interface GroupDriver extends Omit<BuiltInGroups, Added>, Partial<Pick<BuiltInGroups, Added>> {}
export interface IaasDriver extends Omit<BuiltInDriver, 'groups'> {
  readonly groups?: GroupDriver;
}
