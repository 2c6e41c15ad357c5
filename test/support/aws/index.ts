import type { IncomingMessage, ServerResponse } from 'node:http';
import { devNull } from 'node:os';
import { text } from 'node:stream/consumers';
import { type Match, newFaults, type Reply, send, serve } from '../faults.js';
import { Account, type AccountOptions, isLiving, type StandInInstance } from './account.js';
import { AUTO_SCALING_ACTIONS } from './auto-scaling.js';
import { CLOUDFORMATION_ACTIONS } from './cloudformation.js';
import { CATALOGUE_ACTIONS } from './ec2-catalogue.js';
import { INSTANCE_ACTIONS } from './ec2-instances.js';
import { addNodegroup, addUnmanagedNodegroup, EKS_ACTIONS, type NodegroupFields, parseEksRequest } from './eks.js';
import { Fleet, type GroupFields, type StandInGroup } from './fleet.js';
import { PRICING_ACTIONS, SPOT_PRICE_ACTIONS } from './prices.js';
import {
  type Action,
  DIALECTS,
  JSON_TYPES,
  parseForm,
  Refusal,
  type Service,
  type StandInRequest,
  successOf,
} from './protocol.js';
import { serviceOf, verifySignature } from './signature.js';
import { QUEUE_PATH, SQS_ACTIONS } from './sqs.js';

export { ARM_IMAGE, IMAGE, IMAGE_ALIAS } from './catalogue.js';
export type { StandInGroup, StandInInstance, StandInRequest };
export type AwsStandIn = Awaited<ReturnType<typeof startAws>>;

/** Keeps the SDK off instance metadata and the user's own files. */
export const AWS_ISOLATION = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
  AWS_PROFILE: '',
  AWS_SESSION_TOKEN: '',
  AWS_WEB_IDENTITY_TOKEN_FILE: '',
  AWS_CONTAINER_CREDENTIALS_FULL_URI: '',
  AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: '',
};
const CREDENTIALS = { accessKeyId: 'STANDINACCESSKEY', secretAccessKey: 'stand-in-secret-access-key' };
const ACTIONS: Record<Service, Record<string, Action<Fleet>>> = {
  ec2: { ...INSTANCE_ACTIONS, ...CATALOGUE_ACTIONS, ...SPOT_PRICE_ACTIONS },
  autoscaling: AUTO_SCALING_ACTIONS,
  cloudformation: CLOUDFORMATION_ACTIONS,
  eks: EKS_ACTIONS,
  pricing: PRICING_ACTIONS,
  sqs: SQS_ACTIONS,
};

function parseRequest(message: IncomingMessage, body: string): StandInRequest {
  const { method = 'GET', url = '/', headers } = message;
  const service = serviceOf(message);
  if (service === 'eks')
    return { service, headers, ...parseEksRequest(method, new URL(url, 'http://127.0.0.1'), body) };
  if (JSON_TYPES[service]) {
    const target = String(headers['x-amz-target']);
    const isOwn = headers['content-type'] === JSON_TYPES[service];
    const action = isOwn ? target.replace(`${DIALECTS[service].version}.`, '') : `${target} in another format`;
    return { service, headers, action, input: JSON.parse(body) as StandInRequest['input'] };
  }
  const { Action, Version, ...input } = parseForm(body);
  const action = Version === DIALECTS[service].version ? String(Action) : `${Action} of version ${Version}`;
  return { service, headers, action, input };
}

function orRefusal<T>(service: Service, work: () => T): T | Reply {
  try {
    return work();
  } catch (error) {
    if (error instanceof Refusal) return error.replyFor(service);
    throw error;
  }
}

function accountControls(account: Account, fleet: Fleet) {
  const releases: (() => void)[] = [];
  const hold = (what: keyof Account['holds']) => {
    account.holds[what] = new Promise((resolve) => releases.push(resolve));
    return releases.at(-1)!;
  };
  return {
    /** Terminated ones too. */
    instances: account.instances,
    /** The instances that are neither shutting down nor terminated. */
    living: () => account.instances.filter(isLiving),
    catalogue: account.catalogue,
    settings: account.settings,
    hookErrors: account.hookErrors,
    /** A running instance that no client made. `onCreate` is not called. */
    addInstance: (fields?: Partial<StandInInstance>) => account.addInstance(fields),
    /** Terminates an instance as the console would. A group replaces its member. */
    terminate: (id: string) => fleet.terminate(account.instances.find((one) => one.id === id)!),
    /** Refuses launches, a group's too. Returns the function that restocks. */
    sellOut(type = '*', zone = '*', market: 'spot' | 'on-demand' | '*' = '*') {
      account.soldOut.add(`${type}/${zone}/${market}`);
      return () => {
        account.soldOut.delete(`${type}/${zone}/${market}`);
        for (const group of fleet.groups) fleet.reconcile(group);
      };
    },
    /** The next instance is accepted, and dies while pending with this state reason. */
    doomLaunch: (reason = 'Server.InternalError') => void account.doomed.push(reason),
    /** New instances stay pending until the returned function is called. */
    holdLaunches: () => hold('launch'),
    /** Instances keep shutting down until the returned function is called. */
    holdTerminations: () => hold('terminate'),
    /** Ends the lag that `settings.visible` began. */
    catchUp() {
      for (const holder of [account.settings, ...account.instances]) holder.visible = true;
    },
    async terminateAll() {
      for (const release of releases) release();
      await Promise.all(account.instances.map((one) => account.terminate(one)));
    },
  };
}

function noticeControls(account: Account) {
  const withId = (id: string) => account.instances.find((one) => one.id === id)!;
  return {
    queue: account.queue,
    /** Its spot request says so at once, while the instance runs on. */
    interrupt(id: string, code = 'instance-terminated-no-capacity') {
      Object.assign(withId(id).spot!, { code, updated: new Date(account.now()) });
    },
    schedule(id: string, code: string, notBefore: Date, description = 'The instance is running on degraded hardware') {
      (withId(id).events ??= []).push({ code, description, notBefore });
    },
    /** Puts an event about an instance into the queue, as EventBridge does. */
    publish(type: string, id: string, detail: object = { 'instance-id': id }) {
      const resources = [`arn:aws:ec2:${account.region}:123456789012:instance/${id}`];
      const time = new Date(account.now()).toISOString().replace(/\.\d+/, '');
      account.queue.push({ body: JSON.stringify({ version: '0', 'detail-type': type, time, resources, detail }) });
    },
  };
}

function fleetControls(fleet: Fleet) {
  return {
    groups: fleet.groups,
    stacks: fleet.stacks,
    nodegroups: fleet.nodegroups,
    /** An Auto Scaling group, by default with min 0, max 10 and no members. Resolves once its members run. */
    addGroup: (name: string, fields?: GroupFields) => fleet.addGroup(name, fields),
    addNodegroup: (cluster: string, name: string, fields?: NodegroupFields) =>
      addNodegroup(fleet, cluster, name, fields),
    addUnmanagedNodegroup: (cluster: string, name: string, fields?: GroupFields) =>
      addUnmanagedNodegroup(fleet, cluster, name, fields),
    /** The instances that count toward the group's desired size. */
    membersOf: (group: StandInGroup) => fleet.counted(group).map(({ instance }) => instance),
  };
}

/** A stand-in for EC2, Auto Scaling, CloudFormation, EKS, the Price List and SQS on one loopback port. Faults match an action's name. */
export async function startAws(options: AccountOptions = {}) {
  const account = new Account(options);
  const fleet = new Fleet(account);
  const { region } = account;
  const requests: StandInRequest[] = [];
  const faults = newFaults({
    lineOf: ({ action }: StandInRequest) => action,
    refusal: (code: string, { service }) =>
      new Refusal(code === 'throttled' ? DIALECTS[service].throttled : code).replyFor(service),
  });

  function carryOut(request: StandInRequest): Reply {
    const run = ACTIONS[request.service][request.action];
    if (!run) throw new Refusal('InvalidAction', `The action ${request.action} is not valid for this web service.`);
    return successOf(request, run(fleet, request));
  }

  async function handle(message: IncomingMessage, response: ServerResponse) {
    const body = await text(message);
    const request = parseRequest(message, body);
    requests.push(request);
    const refusal = orRefusal(request.service, () => verifySignature(message, body, { region, ...CREDENTIALS }));
    if (refusal) return send(response, refusal);
    await faults.respond(request, response, () => orRefusal(request.service, () => carryOut(request)));
  }

  const server = await serve(handle, (error) => new Refusal('InternalError', String(error)).replyFor('ec2'));
  const { terminateAll, ...controls } = accountControls(account, fleet);
  return {
    url: server.url,
    region,
    /** The config's section for this stand-in, less `type`. */
    section: { region, endpoint: server.url, ...CREDENTIALS },
    /** For a process that runs the SDK: isolation, this endpoint, and credentials for the SDK's own chain. */
    env: {
      ...AWS_ISOLATION,
      AWS_ENDPOINT_URL: server.url,
      AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
      AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
    },
    queueUrl: server.url + QUEUE_PATH,
    requests,
    requestsTo: (match: Match<StandInRequest>) => requests.filter((request) => faults.matches(match, request)),
    ...controls,
    ...noticeControls(account),
    ...fleetControls(fleet),
    ...faults.controls,
    /** Throttles the next requests, each in its service's own way. */
    throttle: (times: number, match: Match<StandInRequest> = /./) => faults.controls.fail(match, 'throttled', times),
    async close() {
      await server.close();
      await terminateAll();
    },
  };
}
