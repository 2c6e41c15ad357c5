import type { V1Node } from '@kubernetes/client-node';
import pLimit from 'p-limit';
import type { PluginContext } from '../../plugin/plugin.js';
import { messageOf } from '../../util/errors.js';
import { Turns } from '../../util/turns.js';
import { type ApiClient, ApiError } from './api/client.js';
import { type KubeNode, SURPLUS_TAINT } from './model/objects.js';

const AT_ONCE = 4;
const MOST_TRIES = 4;

/** Keeps the soft taint on the surplus nodes and off the others, in the background. The Nodes are its only record. */
export class SurplusTaints {
  private readonly limit = pLimit(AT_ONCE);
  private readonly turns = new Turns();
  private readonly changing = new Set<Promise<void>>();
  /** By the Node's name: the latest wish whose change has not begun. */
  private readonly wishes = new Map<string, boolean>();
  private isFailing = false;

  constructor(
    private readonly api: ApiClient,
    private readonly context: Pick<PluginContext, 'log'>,
    private readonly signal: AbortSignal,
  ) {}

  set({ name, hasSurplusTaint }: KubeNode, isSurplus: boolean): void {
    // A change that is under way may have made the reading untrue.
    if (hasSurplusTaint === isSurplus && !this.turns.isTaken(name)) return;
    const isQueued = this.wishes.has(name);
    this.wishes.set(name, isSurplus);
    if (isQueued) return;
    const change = this.turns
      .take(name, () => this.limit(() => this.grant(name)))
      .finally(() => this.changing.delete(change));
    this.changing.add(change);
  }

  async flush(): Promise<void> {
    await Promise.all(this.changing);
  }

  /** The next pass asks again for what fails here. */
  private async grant(name: string): Promise<void> {
    const isSurplus = this.wishes.get(name) ?? false;
    this.wishes.delete(name);
    try {
      await this.write(name, isSurplus);
      this.isFailing = false;
    } catch (error) {
      const level = this.isFailing || this.signal.aborted ? 'debug' : 'warn';
      this.context.log[level](`could not change the taint ${SURPLUS_TAINT.key} of ${name}: ${messageOf(error)}`);
      this.isFailing = true;
    }
  }

  /** A patch replaces the whole list of taints, so it holds only for the version that was read. */
  private async write(name: string, isSurplus: boolean): Promise<void> {
    const path = `/api/v1/nodes/${encodeURIComponent(name)}`;
    for (let tries = 1; ; tries++) {
      const node = await this.api.find<V1Node>({ path }, this.signal);
      const present = node?.spec?.taints ?? [];
      const others = present.filter(({ key }) => key !== SURPLUS_TAINT.key);
      if (!node || others.length < present.length === isSurplus) return;
      const taints = isSurplus ? [...others, SURPLUS_TAINT] : others;
      const body = { metadata: { resourceVersion: node.metadata?.resourceVersion }, spec: { taints } };
      try {
        return void (await this.api.find({ method: 'PATCH', path, body }, this.signal));
      } catch (error) {
        if (!(error instanceof ApiError && error.status === 409) || tries === MOST_TRIES) throw error;
      }
    }
  }
}
