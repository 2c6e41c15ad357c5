import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { type Match, newFaults, send, serve } from '../faults.js';
import { Account, isLiving, type StandInInstance, type TencentOptions } from './account.js';
import { AUTO_SCALING_ACTIONS } from './auto-scaling.js';
import { Fleet, type StandInGroup } from './fleet.js';
import { INSTANCE_ACTIONS, TAG_ACTIONS } from './instances.js';
import { LOOKUP_ACTIONS } from './lookups.js';
import { type Action, Refusal, replyOf, type StandInRequest, verifySignature } from './protocol.js';
import { TKE_ACTIONS } from './tke.js';

export { ARM_IMAGE, CLUSTER, IMAGE, VPC } from './catalogue.js';
export type { StandInGroup, StandInInstance, StandInRequest, TencentOptions };
export type TencentStandIn = Awaited<ReturnType<typeof startTencent>>;

const KEY = { secretId: 'stand-in-secret-id', secretKey: 'stand-in-secret-key' };
/** By API version. CVM and VPC share one, and so do Tag and STS. */
const ACTIONS: Record<string, Record<string, Action<Fleet>>> = {
  '2017-03-12': { ...INSTANCE_ACTIONS, ...LOOKUP_ACTIONS },
  '2018-04-19': AUTO_SCALING_ACTIONS,
  '2018-05-25': TKE_ACTIONS,
  '2018-08-13': TAG_ACTIONS,
};
const RATES: Record<string, number> = { DescribeInstances: 40, DescribeZones: 20 };

function attempt<T>(work: () => T) {
  try {
    return work();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** Each action has its own allowance a second. */
function newRateLimit(now: () => number) {
  const used = new Map<string, { second: number; count: number }>();
  const exceeded: string[] = [];
  function count(action: string) {
    const second = Math.floor(now() / 1000);
    const last = used.get(action);
    const count = last?.second === second ? last.count + 1 : 1;
    used.set(action, { second, count });
    if (count <= (RATES[action] ?? 10)) return;
    exceeded.push(action);
    throw new Refusal('RequestLimitExceeded');
  }
  return { count, exceeded };
}

function controlsOf(fleet: Fleet) {
  const { account } = fleet;
  const releases: (() => void)[] = [];
  function hold(what: keyof Account['holds']) {
    let release = () => {};
    account.holds[what] = new Promise((resolve) => (release = resolve));
    releases.push(release);
    return release;
  }
  const { instances, catalogue, settings, hookErrors } = account;
  return {
    ...{ instances, catalogue, settings, hookErrors, groups: fleet.groups, activities: fleet.activities },
    /** The instances that have not failed and are not going. Stopped ones are among them. */
    living: () => instances.filter(isLiving),
    addInstance: account.addInstance.bind(account),
    /** By default with min 0, max 10 and no members. Resolves once its members run. */
    addGroup: fleet.addGroup.bind(fleet),
    /** The instances that count toward the group's desired size. */
    membersOf: (group: StandInGroup) => fleet.counted(group).map((member) => member.instance),
    /** As the console would. A group replaces its member. */
    terminate: (id: string) => fleet.terminate(instances.find((instance) => instance.id === id)!),
    /** Refuses launches, a group's too. Gives the function that restocks. */
    sellOut(type = '*', zone = '*', chargeType = '*') {
      const key = `${type}/${zone}/${chargeType}`;
      account.soldOut.add(key);
      return async () => {
        account.soldOut.delete(key);
        await Promise.all(fleet.groups.map((group) => fleet.reconcile(group)));
      };
    },
    /** The next launch is accepted and ends as `LAUNCH_FAILED`. */
    doomLaunch: (reason = 'The host failed.') => void account.doomed.push(reason),
    /** The next activity does nothing and ends like this. */
    doomActivity: (status = 'FAILED', message = 'The host failed.', code = 'CallCvmError') =>
      void fleet.doomed.push({ status, reason: new Refusal(code, message) }),
    /** Each of these three keeps that work from ending until the function that it gives is called. */
    holdLaunches: () => hold('launch'),
    holdTerminations: () => hold('terminate'),
    holdActivities: () => hold('activity'),
    /** Ends the lag that `settings.visible` began. */
    catchUp: () => [settings, ...instances].forEach((holder) => (holder.visible = true)),
    async shutDown() {
      fleet.closed = true;
      releases.forEach((release) => release());
      await Promise.all([...instances].map((instance) => account.terminate(instance)));
    },
  };
}

/** A stand-in for CVM, Auto Scaling, TKE, VPC, Tag and STS on one loopback port. Faults match an action's name. */
export async function startTencent(options: TencentOptions = {}) {
  const account = new Account(options);
  const fleet = new Fleet(account);
  const requests: StandInRequest[] = [];
  const rate = newRateLimit(account.now);
  const faults = newFaults({
    lineOf: (request: StandInRequest) => request.action,
    refusal: (code: string) => replyOf(new Refusal(code)),
  });

  function carryOut({ action, input, headers }: StandInRequest) {
    rate.count(action);
    if (headers['x-tc-region'] !== account.region) throw new Refusal('UnsupportedRegion');
    const run = ACTIONS[String(headers['x-tc-version'])]?.[action];
    if (!run) throw new Refusal('InvalidAction');
    return run(fleet, input);
  }

  async function handle(message: IncomingMessage, response: ServerResponse) {
    const { method, url, headers } = message;
    const body = await text(message);
    if (method !== 'POST' || url !== '/') return send(response, replyOf(new Refusal('UnsupportedProtocol')));
    const request = { action: String(headers['x-tc-action']), input: JSON.parse(body), headers };
    requests.push(request);
    const refusal = attempt(() => verifySignature(headers, body, { ...KEY, ...account.settings }));
    if (refusal) send(response, replyOf(refusal));
    else await faults.respond(request, response, () => replyOf(attempt(() => carryOut(request))));
  }

  const { url, close } = await serve(handle, (error) => replyOf(new Refusal('InternalError', String(error))));
  const { shutDown, ...controls } = controlsOf(fleet);
  const { answer, fail } = faults.controls;
  return {
    ...{ url, region: account.region, requests, ...controls, ...faults.controls },
    /** The config's section for this stand-in, less `type`. For TKE add `clusterId: CLUSTER`. */
    section: { region: account.region, endpoint: url, ...KEY },
    /** The actions that went over their rate. */
    overRate: rate.exceeded,
    requestsTo: (match: Match<StandInRequest>) => requests.filter((request) => faults.matches(match, request)),
    throttle: (times: number, match: Match<StandInRequest> = /./) => fail(match, 'RequestLimitExceeded', times),
    /** Like `fail`, with a message. */
    refuse: (match: Match<StandInRequest>, code: string, message: string, times = 1) =>
      answer(match, replyOf(new Refusal(code, message)), times),
    /** Answers with this inside `Response`, and does nothing. */
    succeed: (match: Match<StandInRequest>, content: object, times = 1) => answer(match, replyOf(content), times),
    close: () => close().then(shutDown),
  };
}
