import { createHash } from 'node:crypto';
import { admits } from '../../model/matching.js';
import type { Labels } from '../../model/snapshot.js';
import { groupBy, remember } from '../../util/collections.js';
import { labelsOf, type Spellings, spellingsIn, whereabouts, type Whereabouts } from './placement.js';
import { hasFlag, isLive, type Service, type SwarmNode, type SwarmState, type Task, type TaskSpec } from './replies.js';

/** On a service: the `nodeSet` that it was last rebalanced over. */
export const REBALANCED_OVER = 'poolscale.rebalanced-over';

/** How Swarm ranks a node for a task: by its tasks of the same service, then by all its tasks. */
interface Load {
  own: number;
  all: number;
}

interface Prospect {
  nodeSet: string;
  lightest?: Load;
}

/** One reading of a swarm, with the look-ups that its readers share. */
export class Swarm {
  private readonly labels: Map<SwarmNode, Labels>;
  private readonly tasksByNode: Map<string | undefined, Task[]>;
  private readonly spellings: Spellings;
  private readonly placements = new Map<string, Whereabouts>();
  private readonly prospects = new Map<Service, Prospect>();
  private readonly liveTasks = new Map<string, { all: number; byService: Map<string, Task[]> }>();

  /** `comingLabels` are those of nodes that have yet to join. */
  constructor(
    readonly state: SwarmState,
    private readonly poolLabel: string,
    comingLabels: Labels[] = [],
  ) {
    this.labels = new Map(state.nodes.map((node) => [node, labelsOf(node)]));
    this.tasksByNode = groupBy(state.tasks, (task) => task.NodeID);
    this.spellings = spellingsIn([...this.labels.values(), ...comingLabels]);
  }

  serviceOf(task: Task): Service | undefined {
    return this.state.services.get(task.ServiceID);
  }

  /** Ended ones too. */
  tasksOn(nodeId: string): Task[] {
    return this.tasksByNode.get(nodeId) ?? [];
  }

  labelsOf(node: SwarmNode): Labels {
    return this.labels.get(node) ?? {};
  }

  whereaboutsOf(spec: TaskSpec): Whereabouts {
    const placement = spec.Placement ?? {};
    const work = (): Whereabouts => whereabouts(placement, this.spellings, this.poolLabel);
    return remember(this.placements, JSON.stringify(placement), work);
  }

  /** The nodes, in any state, that meet those of a service's constraints that are modelled. */
  nodesFor({ Spec }: Service): SwarmNode[] {
    const { fit } = this.whereaboutsOf(Spec.TaskTemplate);
    return this.state.nodes.filter((node) => admits({ labels: this.labelsOf(node) }, fit));
  }

  /**
   * Whether a rolling update would spread the task better. Swarm chooses where it goes, whatever the plan says.
   * A service is updated once for each set of nodes, so a spread that differs from the plan's is the end of it. A
   * rollback takes that mark away, so none follows an update that failed.
   */
  wouldMove(task: Task): boolean {
    const service = this.serviceOf(task);
    if (!service || !task.NodeID || !isLive(task) || !hasFlag('rebalance', task.Spec, service)) return false;
    if ((service.UpdateStatus?.State ?? 'completed') !== 'completed') return false;
    const { nodeSet, lightest } = this.prospectOf(service);
    if (!lightest || service.Spec.Labels?.[REBALANCED_OVER] === nodeSet) return false;
    const here = this.loadOn(task.NodeID, service);
    return compare(lightest, { own: here.own - 1, all: here.all - 1 }) < 0;
  }

  /** A digest of the open nodes that the service may run on. */
  nodeSet(service: Service): string {
    return this.prospectOf(service).nodeSet;
  }

  private prospectOf(service: Service): Prospect {
    return remember(this.prospects, service, () => {
      const open = this.nodesFor(service)
        .filter(({ Status, Spec }) => Status.State === 'ready' && Spec.Availability === 'active')
        .map(({ ID }) => ID);
      const nodeSet = createHash('sha256').update(open.sort().join()).digest('hex').slice(0, 16);
      return { nodeSet, lightest: open.map((id) => this.loadOn(id, service)).sort(compare)[0] };
    });
  }

  private loadOn(nodeId: string, service: Service): Load {
    const { all, byService } = remember(this.liveTasks, nodeId, () => {
      const tasks = this.tasksOn(nodeId).filter(isLive);
      return { all: tasks.length, byService: groupBy(tasks, (task) => task.ServiceID) };
    });
    return { own: byService.get(service.ID)?.length ?? 0, all };
  }
}

function compare(a: Load, b: Load): number {
  return a.own - b.own || a.all - b.all;
}
