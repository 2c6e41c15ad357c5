import { setImmediate } from 'node:timers/promises';
import { IMAGE, newCatalogue } from './catalogue.js';
import { Refusal, type Tags } from './protocol.js';

export interface StandInInstance {
  id: string;
  state: 'pending' | 'running' | 'shutting-down' | 'terminated' | 'stopping' | 'stopped';
  stateReason?: string;
  type: string;
  zone: string;
  image: string;
  tags: Tags;
  launched: Date;
  /** Plain text. */
  userData?: string;
  clientToken?: string;
  privateIp?: string;
  publicIp?: string;
  /** Of a spot instance: its request's status. */
  spot?: { code: string; updated: Date };
  events?: { code: string; description: string; notBefore: Date }[];
  /** Termination protection. */
  protected: boolean;
  /** `false` hides it from every EC2 call but a repeated launch; `by-token` from look-ups by tag alone. */
  visible: boolean | 'by-token';
}

export interface QueuedMessage {
  body: string;
  /** Of its latest delivery. */
  receipt?: string;
  hiddenUntil?: number;
}

type Launch = Pick<StandInInstance, 'type' | 'zone' | 'image' | 'spot'>;

export interface AccountOptions {
  /** Default: `eu-central-1`. */
  region?: string;
  /** For group members too. The instance is `pending` until this settles, and dies if it rejects. */
  onCreate?(instance: StandInInstance, userData: string): Promise<{ publicIp?: string; privateIp?: string } | void>;
  /** Called once for each instance that goes, and by `close` for those that are left. */
  onDelete?(instance: StandInInstance): Promise<void>;
  now?(): number;
}

export const isLiving = ({ state }: StandInInstance) => state !== 'shutting-down' && state !== 'terminated';

/** The EC2 state of one account in one region. */
export class Account {
  readonly region: string;
  readonly now: () => number;
  readonly catalogue: ReturnType<typeof newCatalogue>;
  /** Oldest first. Terminated ones stay. */
  readonly instances: StandInInstance[] = [];
  /** What the hooks threw. */
  readonly hookErrors: unknown[] = [];
  /** Tests change these at will. `pageSize` shortens every page; `visible` is given to each new instance. */
  readonly settings = {
    instanceLimit: Infinity,
    pageSize: 1000,
    console: '',
    visible: true as StandInInstance['visible'],
  };
  /** Entries of `type/zone/market`, where each may be `*`. */
  readonly soldOut = new Set<string>();
  /** The account's one SQS queue, oldest first. */
  readonly queue: QueuedMessage[] = [];
  /** The state reasons with which the next instances die while pending. */
  readonly doomed: string[] = [];
  readonly holds: { launch?: Promise<void>; terminate?: Promise<void> } = {};
  /** The first launch with each `zone/token`. */
  readonly launches = new Map<string, { parameters: string; instance: StandInInstance }>();
  private readonly boots = new Map<string, Promise<unknown>>();
  private readonly removals = new Map<string, Promise<void>>();

  constructor(private readonly options: AccountOptions) {
    this.region = options.region ?? 'eu-central-1';
    this.now = options.now ?? Date.now;
    this.catalogue = newCatalogue(this.region);
  }

  /** A running instance, without `onCreate`. */
  addInstance(fields: Partial<StandInInstance> = {}): StandInInstance {
    const number = this.instances.length + 1;
    const host = `${Math.floor(number / 250)}.${(number % 250) + 1}`;
    const instance: StandInInstance = {
      id: `i-${number.toString(16).padStart(17, '0')}`,
      state: 'running',
      type: 'm5.large',
      zone: this.catalogue.zones[0],
      image: IMAGE,
      tags: {},
      launched: new Date(this.now()),
      privateIp: `127.96.${host}`,
      publicIp: `127.97.${host}`,
      protected: false,
      visible: true,
      ...fields,
    };
    this.instances.push(instance);
    return instance;
  }

  launch(fields: Launch & Partial<StandInInstance>): StandInInstance {
    this.checkLaunch(fields);
    const instance = this.addInstance({ ...fields, state: 'pending', visible: this.settings.visible });
    void this.boot(instance, this.doomed.shift());
    return instance;
  }

  terminate(instance: StandInInstance): Promise<void> {
    if (instance.state !== 'terminated' && !this.removals.has(instance.id)) {
      this.removals.set(instance.id, this.remove(instance));
    }
    return this.removals.get(instance.id) ?? Promise.resolve();
  }

  launchTemplate(spec: { LaunchTemplateId?: string; LaunchTemplateName?: string }, version = '$Default') {
    const { LaunchTemplateId: wantedId, LaunchTemplateName: wantedName } = spec;
    if (!wantedId === !wantedName) throw new Refusal('InvalidParameterCombination', 'Give an id or a name.');
    const found = Object.entries(this.catalogue.launchTemplates).find(
      ([id, { name }]) => id === wantedId || name === wantedName,
    );
    const missing = wantedId ? 'InvalidLaunchTemplateId.NotFound' : 'InvalidLaunchTemplateName.NotFoundException';
    if (!found) throw new Refusal(missing, `The launch template ${wantedId ?? wantedName} does not exist.`);
    const { versions } = found[1];
    const number = { $Default: 1, $Latest: versions.length }[version] ?? Number(version);
    if (!versions[number - 1]) throw new Refusal('InvalidLaunchTemplateId.VersionNotFound', `No version ${version}.`);
    return { id: found[0], number, ...versions[number - 1] };
  }

  checkLaunch({ type, zone, image, spot }: Launch) {
    const { types, images, imageAliases, zones } = this.catalogue;
    const found = images[imageAliases[image] ?? image];
    if (!found || found.removed) throw new Refusal('InvalidAMIID.NotFound', `The image id '[${image}]' does not exist`);
    if (!types[type]) throw new Refusal('InvalidParameterValue', `Invalid value '${type}' for InstanceType.`);
    if (!zones.includes(zone)) throw new Refusal('InvalidParameterValue', `Invalid availability zone: [${zone}]`);
    if (found.arch !== types[type].arch) throw new Refusal('InvalidParameterValue', 'The architectures differ.');
    if (types[type].zones?.includes(zone) === false) throw new Refusal('Unsupported', `No ${type} in ${zone}.`);
    if (spot && types[type].spot === false) throw new Refusal('Unsupported', `${type} is not sold as spot.`);
    const wanted = [type, zone, spot ? 'spot' : 'on-demand'];
    if ([...this.soldOut].some((entry) => entry.split('/').every((part, i) => part === '*' || part === wanted[i]))) {
      const message = `We currently do not have sufficient ${type} capacity in the Availability Zone (${zone}).`;
      throw new Refusal('InsufficientInstanceCapacity', message);
    }
    if (this.instances.filter(isLiving).length >= this.settings.instanceLimit) {
      throw new Refusal('VcpuLimitExceeded', 'You have requested more vCPU capacity than your current vCPU limit.');
    }
  }

  private async boot(instance: StandInInstance, doom: string | undefined) {
    const { onCreate } = this.options;
    const { privateIp, publicIp } = instance;
    if (onCreate) instance.privateIp = instance.publicIp = undefined;
    await setImmediate();
    await this.holds.launch;
    if (instance.state !== 'pending') return;
    const hook = (async () => (doom ? undefined : onCreate?.(instance, instance.userData ?? '')))().catch((error) => {
      this.hookErrors.push(error);
      doom = 'Server.InternalError';
    });
    this.boots.set(instance.id, hook);
    const given = await hook;
    if (instance.state !== 'pending') return;
    if (doom) Object.assign(instance, { state: 'terminated', stateReason: doom });
    else Object.assign(instance, { state: 'running', privateIp, publicIp }, given);
  }

  private async remove(instance: StandInInstance) {
    instance.state = 'shutting-down';
    instance.stateReason = 'Client.UserInitiatedShutdown';
    if (instance.spot?.code === 'fulfilled')
      instance.spot = { code: 'instance-terminated-by-user', updated: new Date(this.now()) };
    await setImmediate();
    await this.holds.terminate;
    await this.boots.get(instance.id);
    await this.options.onDelete?.(instance).catch((error) => this.hookErrors.push(error));
    instance.state = 'terminated';
  }
}
