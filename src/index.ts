/** The package's exports: the planner, and the interfaces behind which a cloud or a cluster sits. */
export type { Confirm, CreateRequest, IaasDriver, OfferFacts as Offer } from './iaas/driver.js';
export type { Group, GroupDriver, GroupFailure, Resize } from './iaas/group.js';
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
