import { type Account, isLiving, type StandInInstance } from './account.js';
import { IMAGE } from './catalogue.js';
import { Refusal, type Tags } from './protocol.js';

export interface Sizes {
  min: number;
  max: number;
  desired: number;
}

export interface StandInMember {
  instance: StandInInstance;
  /** Overrides the state that follows from the instance's, as with `Standby`. */
  lifecycle?: string;
  protected?: boolean;
}

export interface Activity {
  description: string;
  started: Date;
  /** One that has not failed lasts as long as its instance is changing. */
  instance?: StandInInstance;
  failure?: string;
}

export interface StandInGroup extends Sizes {
  name: string;
  zones: string[];
  tags: Tags;
  /** Without one, the group has a launch configuration. */
  launchTemplate?: { id: string; version: string };
  /** Makes it a mixed instances policy. */
  overrides?: { type?: string; weight?: number; launchTemplate?: { id: string; version: string } }[];
  suspended: string[];
  /** A member that is removed runs on, as `Terminating:Wait`, until this settles. */
  lifecycleHook?: Promise<void>;
  /** The status of its latest instance refresh. */
  refresh?: string;
  members: StandInMember[];
  /** Oldest first. */
  activities: Activity[];
}

/** `image`, `type` and `userData` go into a launch template of the group's own. */
export type GroupFields = Partial<StandInGroup> & { image?: string; type?: string; userData?: string };

export interface StandInStack {
  name: string;
  status: string;
  tags: Tags;
  /** Physical ids by logical id. */
  resources: Record<string, string>;
}

export interface StandInUpdate {
  id: string;
  token?: string;
  status: 'InProgress' | 'Successful' | 'Failed' | 'Cancelled';
  error?: { errorCode: string; errorMessage: string };
}

/** Its sizes are EKS's own record, which a change to its Auto Scaling group does not reach. */
export interface StandInNodegroup extends Sizes {
  cluster: string;
  name: string;
  status: string;
  group: StandInGroup;
  instanceTypes?: string[];
  labels: Tags;
  taints: { key: string; value?: string; effect: string }[];
  issues: { code: string; message: string }[];
  updates: StandInUpdate[];
  /** The next update fails with this. */
  doom?: StandInUpdate['error'];
  /** Updates stay in progress until this settles. */
  hold?: Promise<void>;
}

export function lifecycleOf({ instance: { state }, lifecycle }: StandInMember) {
  if (state === 'shutting-down' || state === 'terminated') return 'Terminating';
  return lifecycle ?? (state === 'pending' ? 'Pending' : 'InService');
}

/** The Auto Scaling groups, stacks and node groups on top of an account's instances. */
export class Fleet {
  readonly groups: StandInGroup[] = [];
  readonly stacks: StandInStack[] = [];
  readonly nodegroups: StandInNodegroup[] = [];

  constructor(readonly account: Account) {}

  /** Resolves once its first members run. */
  async addGroup(name: string, { image = IMAGE, type = 'm5.large', userData, ...fields }: GroupFields = {}) {
    const { launchTemplates, zones } = this.account.catalogue;
    const id = `lt-${String(Object.keys(launchTemplates).length + 1).padStart(17, '0')}`;
    launchTemplates[id] = { name: `for-${name}`, versions: [{ image, type, userData }] };
    const group: StandInGroup = {
      name,
      ...{ min: 0, max: 10, desired: 0 },
      zones: [zones[0]],
      tags: {},
      launchTemplate: { id, version: '1' },
      suspended: [],
      members: [],
      activities: [],
      ...fields,
    };
    this.groups.push(group);
    this.reconcile(group);
    while (group.members.some(({ instance }) => instance.state === 'pending')) {
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
    return group;
  }

  /** The members that count toward the desired size. */
  counted(group: StandInGroup) {
    return group.members.filter(
      (member) => isLiving(member.instance) && !/^(Standby|Warmed|Terminat|Detach)/.test(lifecycleOf(member)),
    );
  }

  /** Launches members, or picks victims, until the group has its desired size. */
  reconcile(group: StandInGroup) {
    const weight = group.overrides?.[0]?.weight ?? 1;
    const surplus = () => this.counted(group).length - Math.ceil(group.desired / weight);
    while (surplus() < 0 && !group.suspended.includes('Launch')) if (!this.launchInto(group)) break;
    for (const victim of this.counted(group).filter((member) => !member.protected)) {
      if (surplus() > 0) this.removeFrom(group, victim.instance);
    }
  }

  removeFrom(group: StandInGroup, instance: StandInInstance) {
    this.record(group, { description: `Terminating EC2 instance: ${instance.id}`, instance });
    if (!group.lifecycleHook) return void this.account.terminate(instance);
    group.members.find((member) => member.instance === instance)!.lifecycle = 'Terminating:Wait';
    void group.lifecycleHook.then(() => this.account.terminate(instance));
  }

  /** Terminates an instance behind the back of its group, if it has one, which then replaces it. */
  terminate(instance: StandInInstance) {
    const done = this.account.terminate(instance);
    const group = this.groups.find(({ members }) => members.some((member) => member.instance === instance));
    if (group) this.reconcile(group);
    return done;
  }

  private launchInto(group: StandInGroup) {
    const { launchTemplate, zones, members } = group;
    const description = 'Launching a new EC2 instance';
    try {
      const base =
        launchTemplate && this.account.launchTemplate({ LaunchTemplateId: launchTemplate.id }, launchTemplate.version);
      const instance = this.account.launch({
        image: base?.image ?? IMAGE,
        type: group.overrides?.[0]?.type ?? base?.type ?? 'm5.large',
        zone: zones[members.length % zones.length],
        userData: base?.userData,
        tags: { Name: group.name, ...group.tags, 'aws:autoscaling:groupName': group.name },
      });
      members.push({ instance });
      this.record(group, { description: `${description}: ${instance.id}`, instance });
      return true;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.record(group, { description, failure: `${error.message} Launching EC2 instance failed.` });
      return false;
    }
  }

  private record(group: StandInGroup, activity: Omit<Activity, 'started'>) {
    group.activities.push({ ...activity, started: new Date(this.account.now()) });
  }
}
