import type { Listed } from '../model/choice.js';
import type { CloudMachine } from '../model/machine.js';
import type { Template } from '../model/rule.js';
import type { Capacity, Labels, Price } from '../model/snapshot.js';
import type { Finding } from '../plugin/plugin.js';
import type { GroupDriver } from './group.js';

export interface CreateRequest {
  /** Unique, a valid host name, and already in the ledger. It is the key that makes a repeated call harmless. */
  name: string;
  pool: string;
  /** With the IaaS's `defaults` beneath it, and without its `userData`. */
  template: Template;
  /** For the cloud's machine, set in the create call itself. The template's `labels` describe the node instead. */
  labels: Labels;
  /** Rendered plain text. It is a secret. */
  userData?: string;
}

/** What a template rents, as far as the cloud tells. */
export interface OfferFacts extends Capacity, Price {
  /** Why it can't be rented at present: sold out or withdrawn. */
  unavailable?: string;
  /** The quotas and groups that such a machine counts against, by names that a refusal's `limit` uses too. */
  limits?: string[];
}

/** What a type costs, in one zone or in all. */
export interface Quote extends Listed {
  pricePerHour: number;
  currency: string;
}

/** A cloud's word that it will end a machine, or is likely to. */
export interface Notice {
  /** The machine's id in the cloud. */
  id: string;
  /** A phrase that follows its name. */
  because: string;
  endsAt?: Date;
}

/** A pool's rule, with the defaults beneath those of its templates that use this IaaS. */
export interface PoolTemplates {
  pool: string;
  maxNodes: number;
  templates: Template[];
}

/**
 * Await it just before each request that ends a machine: retries and waits can take minutes, in which its node may have
 * taken on work. If it rejects, send nothing and reject too.
 */
export type Confirm = () => Promise<void>;

/**
 * Makes, lists and destroys the machines of one cloud account.
 *
 * Every method fails with an `IaasError`, or with the signal's reason once that aborts, and puts a time limit on each
 * request. A request that is safe to repeat goes through `CloudApi`'s `retry`. A reply of the wrong shape is an error.
 */
export interface IaasDriver {
  /** Whether the cloud refuses or ignores a second create under one name. If not, poolscale waits longer to repeat one. */
  readonly repeatableCreate: boolean;

  /** Where `get` is only a search of the list: for how long it must find nothing before a machine counts as gone. */
  readonly goneAfterSeconds?: number;
  /** The driver's own defaults for a template, such as from the environment. The config's `defaults` override them. */
  defaultsFor?(pool: string): Partial<Template>;
  /**
   * Sends the create once and resolves when the cloud has made the machine. After a failure the caller looks the name
   * up and may call again, so a machine of that name with the request's labels is completed and returned, not refused.
   * One that the cloud accepted and then failed to build is deleted before the error is thrown. An abort leaves it.
   */
  create(request: CreateRequest, signal: AbortSignal): Promise<CloudMachine>;
  /** Completes a machine that `find` showed not yet running, where a create takes several calls. It fails as `create` does. */
  finish?(found: CloudMachine, request: CreateRequest, signal: AbortSignal): Promise<CloudMachine>;
  /** Every machine that has all these labels, from every page, never from a cache. */
  list(labels: Labels, signal: AbortSignal): Promise<CloudMachine[]>;
  /** The machines that a create with this name and these labels has made. */
  find(name: string, labels: Labels, signal: AbortSignal): Promise<CloudMachine[]>;
  /** `undefined` only when the cloud says that there is no such machine. */
  get(id: string, signal: AbortSignal): Promise<CloudMachine | undefined>;
  /** Resolves once the cloud has accepted it, or says that the machine is gone. Safe to repeat. */
  destroy(id: string, signal: AbortSignal, confirm?: Confirm): Promise<void>;
  /** Merges labels into the machine's own; `null` takes one off. */
  setLabels?(id: string, changes: Record<string, string | null>, signal: AbortSignal): Promise<void>;
  /** What a machine has written to its console as it booted, or of that cloud-init's part. It may be empty. */
  readConsole?(id: string, signal: AbortSignal): Promise<string>;
  /** Size and price, from a cached catalogue: it is called for each template in each pass. */
  describe(template: Template, signal: AbortSignal): Promise<OfferFacts>;
  /** The types that the template's patterns choose among, with their zones if it has `zone`. From a cached catalogue. */
  catalogue?(template: Template, signal: AbortSignal): Promise<Listed[]>;
  /** Where `describe` tells no price: all of one market's. The caller keeps them in the database under `key`. */
  readonly prices?: { key: string; read(market: string, signal: AbortSignal): Promise<Quote[]> };
  /** Hands over what the cloud has announced for these machines. A notice may come twice, or be for another machine. */
  readNotices?(ids: string[], take: (notices: Notice[]) => Promise<void>, signal: AbortSignal): Promise<void>;
  /** Tries the credentials or, given a template, each thing that it names. Changes nothing. */
  check(template: Template | undefined, signal: AbortSignal, labels?: Labels): Promise<Finding[]>;
  /** Tries what only shows across pools, such as a limit that they share. */
  checkPools?(pools: PoolTemplates[], signal: AbortSignal): Promise<Finding[]>;
  /** Present where the cloud has node groups of its own. `describe` and `check` then take a template with `group` too. */
  readonly groups?: GroupDriver;
}
