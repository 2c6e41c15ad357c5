import { type Firewall, newCatalogue } from './catalogue.js';
import type { Labels } from './protocol.js';

export interface StandInServer {
  id: number;
  name: string;
  status: string;
  created: string;
  type: string;
  location: string;
  imageId: number;
  labels: Labels;
  userData?: string;
  publicIp?: string;
  /** Reported only while the server is in a network. */
  privateIp?: string;
  ipv4: boolean;
  ipv6: boolean;
  networks: { id: number; range?: string }[];
  sshKeys: number[];
  firewalls: number[];
  protected: boolean;
  /** `false` keeps it out of lists, though it can be read by id. */
  listed: boolean;
}

export interface Action {
  id: number;
  command: string;
  status: 'running' | 'success' | 'error';
  progress: number;
  started: string;
  finished: string | null;
  resources: { id: number; type: 'server' | 'firewall' }[];
  error: { code: string; message: string } | null;
}

export interface ProjectOptions {
  /** The create action runs until this settles, and fails if it rejects. Until then the server has no IPv4 address. */
  onCreate?(server: StandInServer, userData: string): Promise<{ publicIp?: string; privateIp?: string } | void>;
  /** Called once for each server that goes, and by `close` for those that are left. */
  onDelete?(server: StandInServer): Promise<void>;
  now?(): number;
}

/** The state of one Hetzner project. */
export class Project {
  /** The living servers, oldest first. */
  readonly servers: StandInServer[] = [];
  readonly actions: Action[] = [];
  readonly catalogue = newCatalogue();
  /** What the hooks threw. */
  readonly hookErrors: unknown[] = [];
  /** Tests change these at will. With `lagLists`, new servers stay out of lists until `catchUp`. */
  readonly settings = { serverLimit: Infinity, dedicatedCoreLimit: Infinity, lagLists: false, readOnly: false };
  /** Entries of `type/location`. */
  readonly soldOut = new Set<string>();
  readonly doomedActions: { command: string; code: string }[] = [];
  readonly heldActions = new Map<string, Promise<void>>();
  readonly now: () => number;
  private readonly boots = new Map<number, Promise<unknown>>();
  private readonly removals = new Map<number, Promise<void>>();
  private lastServerId = 100;
  /** Of networks, firewalls and SSH keys. */
  lastOtherId = 1000;

  constructor(private readonly options: ProjectOptions) {
    this.now = options.now ?? Date.now;
  }

  addServer(fields: Partial<StandInServer> = {}): StandInServer {
    const id = ++this.lastServerId;
    const host = `${Math.floor(id / 250)}.${(id % 250) + 1}`;
    const server = {
      id,
      name: `server-${id}`,
      status: 'running',
      created: new Date(this.now()).toISOString(),
      type: 'cx32',
      location: 'fsn1',
      imageId: 11,
      labels: {},
      publicIp: `127.32.${host}`,
      privateIp: `127.64.${host}`,
      ipv4: true,
      ipv6: true,
      networks: [],
      sshKeys: [],
      firewalls: [],
      protected: false,
      listed: true,
      ...fields,
    };
    this.servers.push(server);
    return server;
  }

  /** Runs `onCreate`. */
  boot(server: StandInServer): Promise<void> {
    const { onCreate } = this.options;
    if (!onCreate) return Promise.resolve();
    const { publicIp, privateIp } = server;
    server.publicIp = server.privateIp = undefined;
    const booted = (async () => {
      const given = await onCreate(server, server.userData ?? '');
      server.publicIp = given?.publicIp ?? publicIp;
      server.privateIp = given?.privateIp ?? privateIp;
    })();
    this.boots.set(
      server.id,
      booted.catch((error) => this.hookErrors.push(error)),
    );
    return booted;
  }

  deleteServer(server: StandInServer): Promise<void> {
    if (!this.removals.has(server.id)) this.removals.set(server.id, this.remove(server));
    return this.removals.get(server.id)!;
  }

  /** The action is `running` in the reply that announces it, and ends later: after `after`, with `effect` on success. */
  startAction(command: string, subject: StandInServer | Firewall, effect: () => unknown, after?: Promise<boolean>) {
    const action: Action = {
      id: this.actions.length + 1,
      command,
      status: 'running',
      progress: 0,
      started: new Date(this.now()).toISOString(),
      finished: null,
      resources: [{ id: subject.id, type: 'status' in subject ? 'server' : 'firewall' }],
      error: null,
    };
    this.actions.push(action);
    return { action, succeeded: this.finish(action, effect, after) };
  }

  private async finish(action: Action, effect: () => unknown, after?: Promise<boolean>): Promise<boolean> {
    await new Promise((resolve) => setImmediate(resolve));
    let code = (await after) === false ? 'action_failed' : undefined;
    await this.heldActions.get(action.command);
    const doomed = this.doomedActions.findIndex(({ command }) => command === action.command);
    if (doomed >= 0) code = this.doomedActions.splice(doomed, 1)[0].code;
    try {
      if (!code) await effect();
    } catch {
      code = 'action_failed';
    }
    action.status = code ? 'error' : 'success';
    action.error = code ? { code, message: code.replaceAll('_', ' ') } : null;
    action.progress = 100;
    action.finished = new Date(this.now()).toISOString();
    return !code;
  }

  private async remove(server: StandInServer) {
    server.status = 'deleting';
    await this.boots.get(server.id);
    await this.options.onDelete?.(server).catch((error) => this.hookErrors.push(error));
    this.servers.splice(this.servers.indexOf(server), 1);
    for (const group of this.catalogue.placement_groups) group.servers = group.servers.filter((id) => id !== server.id);
  }
}
