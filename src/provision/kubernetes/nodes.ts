import type { V1Lease, V1Node } from '@kubernetes/client-node';
import type { Clock } from '../../util/clock.js';
import { tolerate } from '../http.js';
import { machineMatcher, nodeNameOf } from '../match.js';
import type { ActionContext, NodeRef } from '../provisioner.js';
import { type ApiClient, ApiError } from './api/client.js';
import type { Events } from './events.js';
import { identityOf, slimNode } from './model/objects.js';
import type { Pod } from './model/pod.js';

/** Tells poolscale's cordon from an operator's, which it must not lift. */
const CORDON_MARK = 'poolscale.cordoned';
/** An admission policy, a missing right, or a name that no Node may have. */
const LASTING_REFUSALS = [400, 403, 422];
const USUAL_LEASE_SECONDS = 40;

/** The changes that poolscale makes to Nodes and to the pods on them. */
export class Nodes {
  constructor(
    private readonly api: ApiClient,
    private readonly events: Events,
    private readonly clock: Clock,
    private readonly poolLabel: string,
  ) {}

  /** Nothing where the Node is gone, or where its name has passed to another machine. */
  private async find(ref: NodeRef, signal: AbortSignal): Promise<V1Node | undefined> {
    const node = await this.api.find<V1Node>({ path: pathOf(nameOf(ref)) }, signal);
    return node && isNodeOf(ref, node) ? node : undefined;
  }

  async admit(ref: NodeRef, action: ActionContext): Promise<void> {
    const node = await this.get(ref, action.signal);
    const wanted = Object.entries({ ...ref.machine?.labels, [this.poolLabel]: ref.pool });
    const missing = wanted.filter(([key]) => node.metadata?.labels?.[key] === undefined);
    if (missing.length === 0) return;
    await this.patch(node, { labels: Object.fromEntries(missing) }, {}, action.signal);
    await action.step(`labelled ${missing.map((label) => label.join('=')).join(', ')}`);
  }

  async cordon(ref: NodeRef, action: ActionContext): Promise<void> {
    const node = await this.get(ref, action.signal);
    await this.close(node, action);
    this.tell(node, 'Draining', `Pool ${ref.pool} is draining this node to destroy its machine`, action);
  }

  /** A kubelet that finds a Node of its name takes it over and leaves its spec alone, so it joins cordoned. */
  async shutOut(given: NodeRef, action: ActionContext): Promise<boolean> {
    const ref = { ...given, id: nameOf(given) };
    let node = await this.find(ref, action.signal);
    if (!node && !(await this.register(ref, action))) node = await this.find(ref, action.signal);
    if (!node) return false;
    await this.close(node, action);
    return slimNode(node).isAlive;
  }

  async restore(ref: NodeRef, action: ActionContext): Promise<void> {
    const node = await this.find(ref, action.signal);
    if (node?.metadata?.annotations?.[CORDON_MARK])
      await this.patch(node, { annotations: { [CORDON_MARK]: null } }, { unschedulable: null }, action.signal);
    if (node?.spec?.unschedulable && action.because !== undefined)
      this.tell(node, 'Kept', `Pool ${ref.pool} keeps this node after all`, action);
  }

  async forget(ref: NodeRef, action: ActionContext): Promise<void> {
    const node = await this.find(ref, action.signal);
    if (node) await this.remove(node, action);
    // `shutOut` may have registered the machine's name, while its node has another or none.
    const id = ref.machine?.name.toLowerCase() ?? ref.id;
    const placeholder = id === nameOf(ref) ? undefined : await this.find({ ...ref, id }, action.signal);
    if (placeholder?.metadata?.annotations?.[CORDON_MARK]) await this.remove(placeholder, action);
  }

  /** Gives why the pod can't be evicted yet, or nothing once it is on its way out. */
  async evict({ id, uid }: Pod, from: NodeRef, action: ActionContext): Promise<string | undefined> {
    const [namespace, name] = id.split('/');
    const node = await this.find(from, action.signal);
    if (!node?.spec?.unschedulable) throw new Error(`the Node ${from.id} is no longer cordoned`);
    const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
    const deleteOptions = { preconditions: { uid } };
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace }, deleteOptions };
    await action.fence();
    try {
      if (!(await this.api.find({ method: 'POST', path, body }, action.signal))) return;
      const message = withCause(`Pool ${from.pool} evicted this pod to remove the node ${from.id}`, action);
      this.events.record({ on: { kind: 'Pod', id, uid }, type: 'Normal', reason: 'EvictedForRemoval', message });
    } catch (error) {
      if (!(error instanceof ApiError && [409, 429].includes(error.status ?? 0))) throw error;
      return error.budget ?? error.message;
    }
  }

  /** Each drain changes the Node, so its version tells one from the next. */
  private tell({ metadata = {} }: V1Node, reason: string, what: string, action: ActionContext): void {
    const { name: id = '', uid = '', resourceVersion: occasion } = metadata;
    const message = withCause(what, action);
    this.events.record({ on: { kind: 'Node', id, uid }, type: 'Normal', reason, message, occasion });
  }

  private async close(node: V1Node, action: ActionContext): Promise<void> {
    if (node.spec?.unschedulable) return;
    await this.patch(node, { annotations: { [CORDON_MARK]: 'true' } }, { unschedulable: true }, action.signal);
    await action.step('cordoned');
  }

  /** Whether it made the Node. Without the provider id, a cloud controller may find no machine for it and delete it. */
  private async register(ref: NodeRef, action: ActionContext): Promise<boolean> {
    const body: V1Node = {
      metadata: { name: ref.id, annotations: { [CORDON_MARK]: 'true' } },
      spec: { unschedulable: true, providerID: ref.machine?.providerId },
    };
    // `forget` would not know it for the machine's.
    if (!isNodeOf(ref, body)) return false;
    await action.fence();
    try {
      await this.api.request({ method: 'POST', path: '/api/v1/nodes', body }, action.signal);
    } catch (error) {
      if (error instanceof ApiError && LASTING_REFUSALS.includes(error.status ?? 0))
        await action.step(`can't be closed in case it joins late: ${error.message}`);
      // A conflict means that another Node has the name.
      else tolerate(409)(error);
      return false;
    }
    await action.step(`registered ${ref.id} as a cordoned Node, in case it joins late`);
    return true;
  }

  private async remove({ metadata: { name = '', uid } = {} }: V1Node, action: ActionContext): Promise<void> {
    const { signal } = action;
    if (await this.hasHeartbeat(name, signal))
      return action.step(`leaving the Node ${name} in place, since another machine now runs it`);
    await action.fence();
    const body = { preconditions: { uid } };
    await this.api.find({ method: 'DELETE', path: pathOf(name), body }, signal).catch(tolerate(409));
  }

  /**
   * A machine that joins under an old name takes over the old Node, and a dead machine's Node stays ready for a while,
   * so only the kubelet's lease tells the two apart. A kubelet renews it four times in its term.
   */
  private async hasHeartbeat(name: string, signal: AbortSignal): Promise<boolean> {
    const path = `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${encodeURIComponent(name)}`;
    const before = (await this.api.find<V1Lease>({ path }, signal))?.spec;
    if (!before) return false;
    await this.clock.sleep((before.leaseDurationSeconds ?? USUAL_LEASE_SECONDS) * 1000 * 0.375, signal);
    const after = (await this.api.find<V1Lease>({ path }, signal))?.spec;
    return after !== undefined && after.renewTime !== before.renewTime;
  }

  private async get(ref: NodeRef, signal: AbortSignal): Promise<V1Node> {
    const node = await this.find(ref, signal);
    if (!node) throw new Error(`the Node ${ref.id} is gone, or belongs to another machine`);
    return node;
  }

  /** The uid makes the patch fail on a new Node of the same name. */
  private async patch(node: V1Node, metadata: object, spec: object, signal: AbortSignal): Promise<void> {
    const body = { metadata: { ...metadata, uid: node.metadata?.uid }, spec };
    await this.api.request({ method: 'PATCH', path: pathOf(node.metadata?.name ?? ''), body }, signal);
  }
}

function withCause(what: string, { because }: ActionContext): string {
  return because === undefined ? `${what}.` : `${what}: ${because.replace(/\.$/, '')}.`;
}

function nameOf(ref: NodeRef): string {
  return nodeNameOf(ref).toLowerCase();
}

function isNodeOf({ machine }: NodeRef, node: V1Node): boolean {
  return !machine || machineMatcher([machine])(identityOf(node)) !== undefined;
}

function pathOf(name: string): string {
  return `/api/v1/nodes/${encodeURIComponent(name)}`;
}
