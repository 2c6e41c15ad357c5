import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import type { EventDocument } from '../../../src/events/types.js';
import { INSTALLATION_LABEL, POOL_LABEL } from '../../../src/model/labels.js';
import { isLiving, type Machine } from '../../../src/model/machine.js';
import { newWorkspace } from '../../support/cli.js';
import { TEMPLATES } from '../../support/clouds.js';
import { eventually } from '../../support/wait.js';
import type { Size, StartCluster } from './cluster.js';
import { startDatabase } from './database.js';

const RULE = { pool: 'web', scaleDownAfter: 0, scaleDownRatio: 1.01, keepPaidHour: false, maxRemoveAtOnce: '100%' };
const SETTLE_LIMIT_MS = 600_000;
const POLL_MS = 300;

export interface SiteOptions {
  replicated?: boolean;
  lockLease?: string;
}

export type Site = Awaited<ReturnType<typeof startSite>>;

/** Two daemons, their database and a cluster, which starts at one server. */
export async function startSite(startCluster: StartCluster, { replicated = false, lockLease = '3s' }: SiteOptions) {
  const cli = newWorkspace();
  const [database, cluster] = await Promise.all([startDatabase(replicated), startCluster(cli)]);
  const { hetzner } = cluster;
  const log: string[] = [];
  cli.write('poolscale.yaml', {
    installation: 'test',
    mongodb: { url: database.url },
    interval: '1s',
    lockLease,
    provisioners: { cluster: cluster.provisioner },
    iaas: { hetzner: { type: 'hetzner', token: hetzner.token, endpoint: hetzner.url } },
  });
  const foreign = [
    hetzner.addServer(),
    hetzner.addServer({ labels: { [INSTALLATION_LABEL]: 'another', [POOL_LABEL]: 'web' } }),
  ];
  const servers = () => hetzner.servers.filter((server) => !foreign.includes(server));
  const made = () => hetzner.actions.filter(({ command }) => command === 'create_server').length;
  const events = database.db.collection<EventDocument>('events');
  const ledger = async () => (await database.db.collection<Machine>('machines').find().toArray()).filter(isLiving);
  let size: Size = 1;
  let needed = 1;
  let closed = false;
  let steps = 0;

  function startDaemon() {
    const daemon = cli.start('daemon');
    createInterface({ input: daemon.child.stderr }).on('line', (line) =>
      log.push(`${daemon.child.pid} ${line.replace(/.*"time":"[^T]*T([^"]*).*"msg":/, '$1 ').slice(0, 250)}`),
    );
    daemon.child.stderr.on('data', (text: string) => (steps += text.split('"event":').length - 1));
    return daemon;
  }

  function applyRule(forSize = size) {
    const { userData, ...limits } = cluster.rule(forSize);
    return cli.applyRules({ ...RULE, ...limits, templates: [{ ...TEMPLATES.hetzner, userData }] });
  }

  async function unrest() {
    const ids = servers().map(({ id, status }) => `${id} ${status === 'running' ? 'active' : status}`);
    if (ids.length !== size) return `the servers are ${ids.join()}`;
    const entries = (await ledger()).map(({ cloudId, state }) => `${cloudId} ${state}`);
    if (entries.sort().join() !== ids.sort().join()) return `the ledger has ${entries.join()} for ${ids.join()}`;
    return (await events.findOne({ unfinished: true })) ? 'an event is unfinished' : cluster.unrest(size);
  }

  /** Waits for rest at the present size, then checks that the way there cost no server too many and no work. */
  async function settle() {
    const atRest = async () => {
      await sleep(POLL_MS);
      // The test packs days of actions into minutes.
      hetzner.setAllowance(3600);
      const cause = closed || cluster.harm().length > 0 ? undefined : await unrest();
      if (cause) throw new Error(cause);
      return true;
    };
    await eventually(`rest at ${size}`, atRest, SETTLE_LIMIT_MS);
    expect({ harm: cluster.harm(), errors: hetzner.hookErrors, made: made() }).toEqual({
      harm: [],
      errors: [],
      made: needed,
    });
    expect(hetzner.servers).toEqual(expect.arrayContaining(foreign));
  }

  await applyRule();
  const daemons = [startDaemon(), startDaemon()];

  return {
    cli,
    database,
    cluster,
    daemons,
    servers,
    ledger,
    made,
    applyRule,
    settle,
    /** How many lines the daemons have logged for events. */
    stepsTaken: () => steps,
    lastWords: () => log.slice(-60).join('\n'),
    get size() {
      return size;
    },
    async open() {
      await eventually(
        'a first node',
        async () => (await sleep(POLL_MS), (await ledger())[0]?.state === 'active'),
        SETTLE_LIMIT_MS,
      );
      await cluster.deploy();
      await settle();
    },
    /** Calls for the other size. */
    async turn() {
      size = size === 1 ? 3 : 1;
      if (size === 3) needed += 2;
      if (cluster.rule(1).maxContainerCount !== cluster.rule(3).maxContainerCount) await applyRule();
      await cluster.load(size);
    },
    /** The running events of living daemons. */
    async actions() {
      const running = await events.find({ running: true }).toArray();
      return running.flatMap((event) => {
        const daemon = daemons.find(({ child }) => event.owner.endsWith(`(pid ${child.pid})`));
        return daemon ? [{ event, daemon }] : [];
      });
    },
    reread: ({ _id }: EventDocument) => events.findOne({ _id }),
    async killAndRestart(daemon: (typeof daemons)[number]) {
      await daemon.stop('SIGKILL');
      daemons[daemons.indexOf(daemon)] = startDaemon();
    },
    async close() {
      closed = true;
      await Promise.all(daemons.map((daemon) => daemon.stop('SIGKILL')));
      await Promise.all([cluster.close(), database.close()]);
      await cli.remove();
    },
  };
}
