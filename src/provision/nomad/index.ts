import type { Finding, Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { listSome, plural } from '../../util/format.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { NomadApi, unlessAbsent } from './api.js';
import { type NomadConfig, readConfig, sectionSchema } from './config.js';
import { drain } from './drain.js';
import { nomadSource } from './follow.js';
import { eligibilityCall, Nodes } from './nodes.js';
import { Reader } from './reader.js';
import { tokenReply } from './replies.js';
import { ALL_POOLS } from './state.js';
import { viewOf } from './view.js';

/** One region of a Nomad cluster. A client names its own pool and meta, so none needs admitting. */
export const createNomadProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock, env } = context;
  const config = readConfig(section, context);
  const api = new NomadApi(config);
  const reader = new Reader(api);
  const cache = new ClusterCache(nomadSource(api, reader, clock), context);
  const nodes = new Nodes(api, reader, clock);
  const settings = { mhzPerCore: config.mhzPerCore, ownAllocation: env.NOMAD_ALLOC_ID };
  return {
    observe: async (request) => viewOf(await cache.read(request), request.machines, settings),
    watch: (wake, signal) => cache.watch(wake, signal),
    cordon: ({ id }, action) => nodes.cordon(id, action),
    drain: ({ id }, _moves, action) => drain(id, action, { reader, nodes, clock }),
    restore: (node, action) => nodes.restore(node, action),
    forget: ({ id }, action) => nodes.forget(id, action),
    check: (signal) => check({ api, reader, config, clock }, signal),
    close: () => Promise.resolve(api.close()),
  };
};

const NO_NODE = '00000000-0000-0000-0000-000000000000';
const EXPIRY_NOTICE_MS = 7 * 86_400_000;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export async function check(
  { api, reader, config, clock }: { api: NomadApi; reader: Reader; config: NomadConfig; clock: Clock },
  signal: AbortSignal,
): Promise<Finding[]> {
  const { address } = config;
  const findings: Finding[] = [];
  const warn = (subject: string, message: string): number => findings.push({ subject, status: 'warning', message });
  let subject = `agent ${address.origin}`;
  try {
    const { nodes, pools } = await reader.state(signal);
    const names = listSome(pools.filter((pool) => pool !== ALL_POOLS));
    findings.push({ subject, status: 'ok', message: `has ${plural(nodes.length, 'node')}; pools: ${names || 'none'}` });
    if (!names) warn('node pools', 'none is listed; give the token a policy with node_pool "*" { policy = "read" }');

    subject = 'rights';
    // Nomad checks the right before it looks for the node.
    await api.send(eligibilityCall(NO_NODE, 'eligible'), signal).catch(unlessAbsent);
    findings.push({ subject, status: 'ok', message: 'may read every namespace, and drain and purge nodes' });

    if (config.token() === undefined) return findings;
    if (address.protocol === 'http:' && !LOOPBACK.test(address.hostname)) {
      warn('token', 'crosses the network in the clear; turn on TLS, and use an https:// address');
    }
    // This fails for a workload identity, and where ACLs are off.
    const expiry = (await api.read({ path: 'acl/token/self' }, tokenReply, signal).catch(() => null))?.ExpirationTime;
    if (expiry && Date.parse(expiry) - clock.now() < EXPIRY_NOTICE_MS) {
      warn('token', `expires at ${new Date(expiry).toISOString()}; renew it before then`);
    }
  } catch (error) {
    signal.throwIfAborted();
    findings.push({ subject, status: 'failed', message: messageOf(error) });
  }
  return findings;
}

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createNomadProvisioner };
