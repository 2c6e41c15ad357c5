import { findingsOf } from '../../plugin/findings.js';
import { type Finding, ok, type Plugin, type PluginFactory, warning } from '../../plugin/plugin.js';
import { listSome, plural } from '../../util/format.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { eligibilityCall, nodeActions } from './actions.js';
import { NomadApi, unlessAbsent } from './api.js';
import { readConfig, sectionSchema } from './config.js';
import { Deployments } from './deployments.js';
import { nomadSource, Reader } from './reader.js';
import { scaleGroup } from './services.js';
import { ALL_POOLS, type NomadState, tokenReply } from './state.js';
import { measureAllocations } from './usage.js';
import { coreRates, viewOf } from './view.js';

/** One region of a Nomad cluster. A client names its own pool and meta, so none needs admitting. */
export const createNomadProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock, env } = context;
  const config = readConfig(section, context);
  const api = new NomadApi(config);
  const reader = new Reader(api);
  const cache = new ClusterCache(nomadSource(api, reader, clock), context);
  const deployments = new Deployments(api);
  const recentState = async (signal: AbortSignal): Promise<NomadState> =>
    (await cache.read({ machines: [], fresh: false, signal })).state;
  const settings = { mhzPerCore: config.mhzPerCore, ownAllocation: env.NOMAD_ALLOC_ID };
  return {
    async observe(request) {
      const reading = await cache.read(request);
      return viewOf(reading, request.machines, settings, () => deployments.holds(reading.state, request.signal));
    },
    async measure(request) {
      const state = await recentState(request.signal);
      return measureAllocations(state, request, { api, rates: coreRates(state, request.machines, settings), clock });
    },
    scale: async (request, action) =>
      scaleGroup(await recentState(action.signal), request, action, { api, deployments }),
    watch: (wake, signal) => void cache.watch(wake, signal),
    ...nodeActions(api, reader, clock),
    check: (signal) => check(api, reader, clock.now(), signal),
    close: () => Promise.resolve(api.close()),
  };
};

const NO_NODE = '00000000-0000-0000-0000-000000000000';
const EXPIRY_NOTICE_MS = 7 * 86_400_000;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

async function check(api: NomadApi, reader: Reader, now: number, signal: AbortSignal): Promise<Finding[]> {
  const subject = `agent ${api.config.address.origin}`;
  return findingsOf(subject, signal, async () => {
    const { nodes, pools } = await reader.state(signal);
    const names = listSome(pools.filter((pool) => pool !== ALL_POOLS));
    const fix = 'give the token a policy with node_pool "*" { policy = "read" }';
    return [
      { subject, ...ok(`has ${plural(nodes.length, 'node')}; pools: ${names || 'none'}`) },
      ...(names ? [] : [{ subject: 'node pools', ...warning(`none is listed; ${fix}`) }]),
      ...(await findingsOf('rights', signal, () => checkToken(api, now, signal))),
    ];
  });
}

async function checkToken(api: NomadApi, now: number, signal: AbortSignal): Promise<Finding[]> {
  // Nomad checks the right before it looks for the node.
  await api.send(eligibilityCall(NO_NODE, 'eligible'), signal).catch(unlessAbsent);
  const findings = [{ subject: 'rights', ...ok('may read every namespace, and drain and purge nodes') }];
  if (api.config.token() === undefined) return findings;
  const warn = (message: string): number => findings.push({ subject: 'token', ...warning(message) });
  const { protocol, hostname } = api.config.address;
  if (protocol === 'http:' && !LOOPBACK.test(hostname)) {
    warn('crosses the network in the clear; turn on TLS, and use an https:// address');
  }
  // This fails for a workload identity, and where ACLs are off.
  const expiry = (await api.read({ path: 'acl/token/self' }, tokenReply, signal).catch(() => null))?.ExpirationTime;
  if (expiry && Date.parse(expiry) - now < EXPIRY_NOTICE_MS) {
    warn(`expires at ${new Date(expiry).toISOString()}; renew it before then`);
  }
  return findings;
}

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createNomadProvisioner };
