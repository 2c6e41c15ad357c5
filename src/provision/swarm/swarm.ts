import { admits } from '../../model/matching.js';
import type { Labels } from '../../model/snapshot.js';
import { groupBy, remember } from '../../util/collections.js';
import { labelsOf, type Spellings, spellingsIn } from './labels.js';
import { whereabouts, type Whereabouts } from './placement.js';
import type { Service, SwarmNode, SwarmState, Task, TaskSpec } from './replies.js';

/** One reading of a swarm, with the look-ups that its readers share. */
export class Swarm {
  private readonly labels: Map<SwarmNode, Labels>;
  private readonly tasksByNode: Map<string | undefined, Task[]>;
  private readonly spellings: Spellings;
  private readonly placements = new Map<string, Whereabouts>();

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
}
