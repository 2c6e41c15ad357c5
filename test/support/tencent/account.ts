import { setImmediate } from 'node:timers/promises';
import { IMAGE, newCatalogue, VPC } from './catalogue.js';
import { Refusal } from './protocol.js';

export interface StandInInstance {
  id: string;
  name: string;
  /** CVM's own word, such as `PENDING` or `RUNNING`. A terminated instance leaves the list. */
  state: string;
  type: string;
  zone: string;
  image: string;
  vpc: string;
  chargeType: string;
  tags: Record<string, string>;
  created: number;
  /** Plain text. */
  userData?: string;
  privateIp?: string;
  publicIp?: string;
  /** Termination protection. */
  protected: boolean;
  /** `false` hides it from all but a repeated launch; `by-id` from every filter; `by-name` from tag filters. */
  visible: boolean | 'by-id' | 'by-name';
  failure?: string;
  /** How a group stopped it. */
  stoppedMode?: string;
  /** It can't be stopped without charges, as with a local disk. */
  alwaysCharged?: boolean;
}

export interface TencentOptions {
  /** Default: `ap-singapore`. */
  region?: string;
  /**
   * For group members too, and again when a stopped member is started. The instance does not run until this settles,
   * and its launch fails if this rejects.
   */
  onCreate?(instance: StandInInstance, userData: string): Promise<{ publicIp?: string; privateIp?: string } | void>;
  /** Called when a running instance is terminated or stopped, and by `close` for those that are left. */
  onDelete?(instance: StandInInstance): Promise<void>;
  now?(): number;
}

export const isLiving = ({ state }: StandInInstance) => !['TERMINATING', 'SHUTDOWN', 'LAUNCH_FAILED'].includes(state);

/** The CVM state of one account in one region. */
type Launch = Partial<StandInInstance> & { type: string; zone: string; image: string };

export class Account {
  readonly region: string;
  readonly now: () => number;
  readonly catalogue: ReturnType<typeof newCatalogue>;
  readonly instances: StandInInstance[] = [];
  readonly hookErrors: unknown[] = [];
  /** Tests change these at will. */
  readonly settings = {
    instanceLimit: Infinity,
    /** Given to each new instance. */
    visible: true as StandInInstance['visible'],
    /** What a known client token with other parameters gets. Tencent does not document it. */
    tokenMismatch: 'same-instance' as 'same-instance' | 'refuse',
    sessionToken: undefined as string | undefined,
    clockAheadMs: 0,
  };
  /** `type/zone/chargeType`, where each may be `*`. */
  readonly soldOut = new Set<string>();
  /** The reasons for which the next launches fail after they were accepted. */
  readonly doomed: string[] = [];
  readonly holds: { launch?: Promise<void>; terminate?: Promise<void>; activity?: Promise<void> } = {};
  readonly tokens = new Map<string, { id: string; parameters: string }>();
  /** Each instance's changes run one after another. */
  private readonly work = new Map<StandInInstance, Promise<void>>();
  private readonly powered = new Set<StandInInstance>();
  private serial = 0;

  constructor(private readonly options: TencentOptions) {
    this.region = options.region ?? 'ap-singapore';
    this.now = () => (options.now ?? Date.now)();
    this.catalogue = newCatalogue(this.region);
  }

  newId(prefix: string) {
    return `${prefix}-${(++this.serial).toString(36).padStart(8, '0')}`;
  }

  /** A running instance, without `onCreate`. */
  addInstance(fields: Partial<StandInInstance> = {}) {
    const id = this.newId('ins');
    const instance: StandInInstance = {
      ...{ id, name: 'Unnamed', state: 'RUNNING', type: 'S5.MEDIUM4', zone: this.catalogue.zones[0], image: IMAGE },
      ...{ vpc: VPC, chargeType: 'POSTPAID_BY_HOUR', tags: {}, created: this.now(), protected: false, visible: true },
      privateIp: `127.10.${Math.floor(this.serial / 250)}.${(this.serial % 250) + 1}`,
      ...fields,
    };
    this.instances.push(instance);
    if (instance.state === 'RUNNING') this.powered.add(instance);
    return instance;
  }

  isSoldOut(type: string, zone: string, chargeType = 'POSTPAID_BY_HOUR') {
    const wanted = [type, zone, chargeType];
    return [...this.soldOut].some((key) => key.split('/').every((part, i) => part === '*' || part === wanted[i]));
  }

  /** Throws what `RunInstances` would. */
  checkLaunch(fields: Launch) {
    const { type, zone, image } = fields;
    const { zones, types, images } = this.catalogue;
    if (!zones.includes(zone)) throw new Refusal('InvalidZone.MismatchRegion', `The zone ${zone} does not exist.`);
    if (!types[type]) throw new Refusal('InvalidParameterValue.InstanceTypeNotFound', `There is no ${type}.`);
    if (!images[image]) throw new Refusal('InvalidImageId.NotFound', `There is no ${image}.`);
    if (!types[type].zones.includes(zone)) throw new Refusal('ResourceUnavailable.InstanceType');
    if (this.isSoldOut(type, zone, fields.chargeType))
      throw new Refusal('ResourcesSoldOut.SpecifiedInstanceType', 'No stock is left.');
    if (this.instances.filter(isLiving).length >= this.settings.instanceLimit) {
      throw new Refusal('LimitExceeded.InstanceQuota');
    }
  }

  /** Gives a pending instance and the end of its launch. */
  launch(fields: Launch, wantsPublicIp = false) {
    this.checkLaunch(fields);
    const { visible } = this.settings;
    const instance = this.addInstance({ ...fields, state: 'PENDING', failure: this.doomed.shift(), visible });
    if (wantsPublicIp) instance.publicIp = instance.privateIp?.replace('127.10.', '127.20.');
    return { instance, launched: this.boot(instance) };
  }

  start(instance: StandInInstance) {
    Object.assign(instance, { state: 'STARTING', stoppedMode: undefined });
    return this.boot(instance);
  }

  stop(instance: StandInInstance, stoppedMode: string) {
    Object.assign(instance, { state: 'STOPPING', stoppedMode });
    return this.next(instance, async () => {
      await this.powerOff(instance);
      if (instance.state === 'STOPPING') instance.state = 'STOPPED';
    });
  }

  /** A prepaid instance goes to the recycle bin first. */
  terminate(instance: StandInInstance) {
    const recycled = instance.chargeType === 'PREPAID' && instance.state !== 'SHUTDOWN';
    instance.state = recycled ? 'SHUTDOWN' : 'TERMINATING';
    return this.next(instance, async () => {
      await this.holds.terminate;
      await this.powerOff(instance);
      const index = this.instances.indexOf(instance);
      if (!recycled && index >= 0) this.instances.splice(index, 1);
    });
  }

  private boot(instance: StandInInstance) {
    return this.next(instance, async () => {
      await this.holds.launch;
      if (!isLiving(instance)) return;
      try {
        if (!instance.failure)
          Object.assign(instance, await this.options.onCreate?.(instance, instance.userData ?? ''));
      } catch (error) {
        this.hookErrors.push(error);
        instance.failure = 'The instance could not be built.';
      }
      if (!instance.failure) this.powered.add(instance);
      if (isLiving(instance)) instance.state = instance.failure ? 'LAUNCH_FAILED' : 'RUNNING';
    });
  }

  private async powerOff(instance: StandInInstance) {
    if (!this.powered.delete(instance)) return;
    await this.options.onDelete?.(instance).catch((error: unknown) => this.hookErrors.push(error));
  }

  private next(instance: StandInInstance, step: () => Promise<void>) {
    const done = (this.work.get(instance) ?? setImmediate()).then(step);
    this.work.set(instance, done);
    return done;
  }
}
