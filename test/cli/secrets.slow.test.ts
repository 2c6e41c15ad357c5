import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { afterAll, expect, test } from 'vitest';
import { buildProgram } from '../../src/cli/program.js';
import { IMAGE as AMI, startAws } from '../support/aws/index.js';
import { newWorkspace } from '../support/cli.js';
import { exampleIn } from '../support/exec.js';
import { type Reply, send, serve } from '../support/faults.js';
import { startHetzner } from '../support/hetzner/index.js';
import { startMongo } from '../support/mongo.js';
import { IMAGE, startTencent } from '../support/tencent/index.js';
import { eventually } from '../support/wait.js';

const MARK = 'Zq7Marker';
/** Each begins and ends with the marker, so that a quote that was cut short is found too. */
const secret = (name: string) => `${MARK}-${name}-${MARK}`;
const MARK_IN_BASE64 = [0, 1, 2].map((skip) => btoa(MARK.slice(skip, skip + 6)));
const CLOUDS = ['hetzner', 'aws', 'tencent'] as const;

const closers: (() => unknown)[] = [];
afterAll(async () => {
  for (const close of closers.toReversed()) await close();
});
function closing<T extends { close(): unknown }>(server: T) {
  closers.push(() => server.close());
  return server;
}

/** A refusal that quotes, in the form that each client reads. */
const REFUSALS = {
  hetzner: (message: string): Reply => ({ status: 422, body: { error: { code: 'invalid_input', message } } }),
  aws: (message: string): Reply => ({
    status: 400,
    body: `<Response><Errors><Error><Code>InvalidParameterValue</Code><Message>${message.replaceAll('&', '&amp;')}</Message></Error></Errors></Response>`,
  }),
  tencent: (Message: string): Reply => ({
    status: 200,
    body: { Response: { Error: { Code: 'InvalidParameterValue', Message }, RequestId: '1' } },
  }),
  other: (message: string): Reply => ({ status: 400, body: { message } }),
  queue: (body: string): Reply => ({ status: 200, body }),
};

/** Begins at one of the request's secrets, a different one each time, since messages are cut to a few hundred characters. */
function newEcho() {
  const heard: string[] = [];
  const quote = ({ url, headers }: Pick<IncomingMessage, 'url' | 'headers'>, body: string) => {
    const request = `${body} ${url} ${JSON.stringify(headers)}`;
    heard.push(request);
    const starts = [...request.matchAll(/user_?data|authorization|x-[\w-]*(?:token|team)|\/queue|"password/gi)];
    return `echo ${request.slice(starts[heard.length % starts.length]?.index)}`;
  };
  const server = async (refusal: (message: string) => Reply) =>
    closing(
      await serve(
        async (message, response) => send(response, refusal(quote(message, await text(message)))),
        () => refusal('crashed'),
      ),
    );
  return { heard, quote, server };
}

const ECHO_PROGRAM = `
import { readFileSync } from 'node:fs';
const input = readFileSync(0, 'utf8');
if (process.argv.at(-1) === 'list') console.log('[]');
else console.error('echo', process.env.ACCOUNT, input), process.exit(1);
`;

async function newSite() {
  const echo = newEcho();
  const mongo = await startMongo();
  closers.push(() => mongo.stop());
  const { url, db } = mongo.database();
  const password = `${secret('database')}/@`;
  await db.command({ createUser: 'ops', pwd: password, roles: ['readWrite'] });

  // These answer as they should until a machine is ordered, so that the user-data is sent.
  const standIns = {
    hetzner: closing(await startHetzner({ token: secret('hetzner') })),
    aws: closing(await startAws()),
    tencent: closing(await startTencent()),
  };
  const orders = { hetzner: 'POST /servers', aws: 'RunInstances', tencent: 'RunInstances' };
  for (const cloud of CLOUDS) {
    const reply = REFUSALS[cloud]('');
    const isOrder = (request: Record<string, unknown>) => {
      if ((request.action ?? `${request.method} ${request.path}`) !== orders[cloud]) return false;
      const body = JSON.stringify(request.input ?? request.body).replace(/.*(?="user_?data)/i, '');
      echo.heard.push(body);
      Object.assign(reply, REFUSALS[cloud](`echo ${body}`));
      return true;
    };
    standIns[cloud].answer(isOrder as never, reply, Infinity);
  }
  const refusing = Object.fromEntries(
    await Promise.all(
      Object.entries(REFUSALS).map(async ([name, refusal]) => [name, (await echo.server(refusal)).url]),
    ),
  );
  const notices: string[] = [];
  const chat = closing(
    await serve(
      async (message, response) => void (notices.push(await text(message)), send(response, { status: 200, body: {} })),
      () => REFUSALS.other('crashed'),
    ),
  );

  const cli = newWorkspace(undefined, { ...standIns.aws.env, JOIN: secret('join') });
  closers.push(cli.remove);
  await exampleIn(cli.folder).load('hetzner', 0);
  cli.write('echo.mjs', ECHO_PROGRAM);
  cli.write('secret.txt', `${secret('file')}\r\n`);
  cli.write('trace.csv', 'time,load\n2027-01-04T09:00Z,3\n2027-01-04T10:00Z,9\n');
  cli.write('kubeconfig', {
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: refusing.other, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'u', user: { token: secret('kubernetes') } }],
  });
  const engine = closing(
    await serve(
      async (message, response) => {
        const body = await text(message);
        const info = {
          ServerVersion: '28',
          MemTotal: 1e9,
          NCPU: 1,
          ID: 'a',
          Name: 'a',
          Labels: [],
          SystemTime: new Date(),
        };
        const isInfo = message.url!.endsWith('/info');
        send(response, isInfo ? { status: 200, body: info } : REFUSALS.other(echo.quote(message, body)));
      },
      () => REFUSALS.other('crashed'),
    ),
  );

  const userData = (where: string) =>
    `#!/bin/sh\nk=${MARK}\njoin ${secret(where)} {{secrets.join}} {{secrets.file}}\n# ${`${MARK} `.repeat(80)}\n`;
  const program = { type: 'exec', command: [process.execPath, 'echo.mjs'], env: { ACCOUNT: secret('exec') } };
  const keys = { region: 'eu-central-1', sessionToken: secret('session') };
  const headers = { Authorization: `Bearer ${secret('header')}`, 'X-Team': secret('team') };
  const config = {
    installation: 'test',
    mongodb: { url: url.replace('//', `//ops:${encodeURIComponent(password)}@`) },
    log: { level: 'debug' },
    interval: '1h',
    http: { listen: '127.0.0.1:0', token: secret('http') },
    secrets: { join: '${JOIN}', file: { file: 'secret.txt' } },
    provisioners: {
      tiny: { type: 'exec', command: ['./cluster.mjs'] },
      exec: program,
      nomad: { type: 'nomad', address: refusing.other, token: secret('nomad') },
      kubernetes: { type: 'kubernetes', kubeconfig: 'kubeconfig' },
      docker: {
        type: 'docker',
        insecure: true,
        nodes: [{ address: engine.url.replace('http', 'tcp'), pool: 'on-docker' }],
        registries: { 'registry.test': { username: 'me', password: secret('registry') } },
      },
    },
    iaas: {
      hetzner: { type: 'hetzner', token: secret('hetzner'), endpoint: standIns.hetzner.url },
      aws: { type: 'aws', ...standIns.aws.section, defaults: { userData: userData('defaults') } },
      tencent: { type: 'tencent', ...standIns.tencent.section },
      exec: { ...program, defaults: { userData: userData('exec-defaults') } },
      'down-hetzner': { type: 'hetzner', token: secret('down'), endpoint: `${refusing.hetzner}/v1` },
      'down-aws': { type: 'aws', ...keys, accessKeyId: 'ID', secretAccessKey: secret('aws'), endpoint: refusing.aws },
      'down-tencent': {
        type: 'tencent',
        ...keys,
        secretId: 'ID',
        secretKey: secret('tencent'),
        endpoint: refusing.tencent,
      },
    },
    demand: { queued: { url: `${refusing.queue}/queue/${secret('path')}?t=${secret('query')}`, headers } },
    webhooks: {
      chat: { url: `${chat.url}/${secret('chat')}` },
      down: { url: `${refusing.other}/${secret('webhook')}`, format: 'slack', headers },
    },
  };
  cli.write('poolscale.yaml', config);

  const templates = {
    hetzner: { type: 'cx23', zone: 'fsn1', image: 'debian-12', userData: userData('rule') },
    aws: { type: 'm5.large', image: AMI },
    tencent: { type: 'S5.MEDIUM4', zone: 'ap-singapore-1', image: IMAGE, userData: userData('rule') },
  };
  const rule = (pool: string, more: object) => ({ pool, provisioner: 'tiny', maxContainerCount: 4, ...more });
  const rules = [
    ...CLOUDS.flatMap((cloud) =>
      [cloud, `down-${cloud}`].map((iaas) => rule(iaas, { templates: [{ iaas, ...templates[cloud] }] })),
    ),
    rule('exec', { templates: [{ iaas: 'exec' }] }),
    rule('queued', {}),
    ...['exec', 'nomad', 'kubernetes', 'docker'].map((provisioner) => rule(`on-${provisioner}`, { provisioner })),
  ];
  cli.write('rules.yaml', rules);
  cli.write('one.yaml', rules[0]);
  return { cli, db, config, rules, notices, heard: echo.heard };
}

const leavesOf = (command: Command, path: string[] = []): string[] =>
  command.commands.length > 0
    ? command.commands.flatMap((one) => leavesOf(one, [...path, one.name()]))
    : [path.join(' ')];

function leaksIn(outputs: Record<string, string>) {
  const marks = new RegExp([MARK, ...MARK_IN_BASE64, 'stand-in-secret-(access-)?key'].join('|'));
  return Object.entries(outputs).flatMap(([where, output]) => {
    const at = output.search(marks);
    return at < 0 ? [] : `${where}: ${output.slice(Math.max(0, at - 150), at + 50)}`;
  });
}

test('no secret reaches any output, event, metric or webhook', async () => {
  const { cli, db, config, rules, notices, heard } = await newSite();
  const outputs: Record<string, string> = {};
  const run = async (...lines: string[]) => {
    for (const line of lines) {
      const { stdout, stderr } = await cli.run(...line.split(' '));
      outputs[line] = stdout + stderr;
    }
  };
  const bothWays = (...lines: string[]) => Promise.all([run(...lines), run(...lines.map((line) => `${line} --json`))]);

  await run('rule apply rules.yaml', 'run-once');
  const { _id: id } = (await db.collection('events').findOne({ error: /echo/ }))!;
  await bothWays(
    'check',
    'plan --rule rules.yaml',
    'status',
    'status --verbose',
    'explain aws',
    'rule list',
    `event show ${id}`,
    'machine add hetzner',
  );
  await Promise.all([
    run(
      'snapshot',
      'event list --json',
      `event cancel ${id}`,
      'machine list --json',
      'health',
      'pause aws',
      'resume aws',
    ),
    run('machine adopt 1 --pool exec --iaas down-hetzner', 'group scale down-aws a --desired 1', 'machine remove a'),
    run('history import trace.csv --pool aws --shift', 'history show --pool aws', 'machine release a', 'init'),
    run('backtest --rule one.yaml --trace trace.csv --report report.html', 'rule set aws --max-nodes 9'),
  ]);
  const bare = newWorkspace(undefined, { HCLOUD_TOKEN: secret('hetzner') });
  closers.push(bare.remove);
  // One cloud quotes the token. The other gets as far as the manager's order, and quotes its host key.
  for (const { endpoint } of [config.iaas['down-hetzner'], config.iaas.hetzner]) {
    for (const line of ['up --provisioner swarm --json', 'down'].map(
      (words) => `${words} --installation x --yes --endpoint ${endpoint}`,
    )) {
      const { stdout, stderr } = await bare.run(...line.split(' '));
      outputs[line] = stdout + stderr;
    }
  }
  const ofUp = outputs[Object.keys(outputs).findLast((line) => line.startsWith('up '))!];
  expect(ofUp).toMatch(/echo "user_data/);
  expect(ofUp).not.toContain('b3BlbnNzaC1rZXk');
  await bothWays('offers', 'cost', 'roll aws');
  await run('cost --csv', 'backup copy.gz', 'restore copy.gz');
  await run(...['cordon', 'uncordon', 'drain', 'replace'].map((verb) => `machine ${verb} a`));
  await bothWays('backtest --pool hetzner --trace trace.csv --tune');
  outputs.report = readFileSync(join(cli.folder, 'report.html'), 'utf8');

  const daemon = cli.start('daemon');
  const base = await eventually('its address', () => /API are at (http:[^"]+)/.exec(daemon.output.stderr)?.[1]);
  const request = async (method: string, path: string, body?: unknown) => {
    const headers = { authorization: `Bearer ${config.http.token}`, 'content-type': 'application/json' };
    const response = await fetch(base + path, { method, headers, body: JSON.stringify(body) });
    expect(response.status).not.toBe(401);
    return (outputs[`${method} ${path}`] = JSON.stringify([...response.headers]) + (await response.text()));
  };
  await request('POST', '/api/run?stream=true');
  const { paths } = await (
    await fetch(`${base}/api/openapi.json`, { headers: { authorization: `Bearer ${config.http.token}` } })
  ).json();
  const routes = Object.entries<object>(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), path]),
  );
  expect(routes.length).toBeGreaterThan(14);
  for (const rule of rules) {
    for (const [method, path] of routes.toSorted(([a], [b]) => Number(a === 'DELETE') - Number(b === 'DELETE'))) {
      const filled = path.replace('{pool}', rule.pool).replace('{id}', String(id));
      if (`${method} ${filled}` in outputs || (method === 'DELETE' && rule !== rules.at(-1))) continue;
      await request(method, filled, path.includes('rules') && /PUT|POST/.test(method) ? rule : undefined);
    }
  }
  await request('GET', '/metrics');
  await eventually('a notice of a failure', () => notices.some((notice) => notice.includes('echo')));
  outputs.daemon = Object.values(await daemon.stop()).join('');
  await run('rule remove hetzner');

  // A database that refuses the password, which the message might repeat.
  cli.write('poolscale.yaml', { ...config, mongodb: { url: config.mongodb.url.replace('ops:', 'nobody:') } });
  await run('status --pool aws');

  outputs.webhooks = notices.join('\n');
  for (const { name } of await db.listCollections().toArray())
    if (name !== 'rules') outputs[`collection ${name}`] = JSON.stringify(await db.collection(name).find().toArray());
  expect(leaksIn(outputs)).toEqual([]);

  // The demo reads no config, and start is the daemon or the demo.
  const commands = leavesOf(buildProgram());
  const wasRun = (command: string) => Object.keys(outputs).some((line) => line.startsWith(command));
  expect(commands.filter((command) => !wasRun(command))).toEqual(['demo', 'start']);
  // The secrets did travel, and each echo did come back.
  for (const name of [
    'rule',
    'join',
    'file',
    'down',
    'session',
    'nomad',
    'kubernetes',
    'registry',
    'query',
    'team',
    'webhook',
  ])
    expect(heard.join('')).toContain(secret(name));
  const failures = await db.collection('events').distinct('target.value', { error: /echo.*user_?data/is });
  expect(failures).toEqual(expect.arrayContaining([...CLOUDS, 'exec']));
}, 500_000);

test.each([
  `iaas: { hz: { type: hetzner, token:${MARK} } }`,
  `iaas: { hz: ${MARK} }`,
  `secrets: { a: *${MARK} }`,
  `secrets:\n  a: !${MARK}`,
  `secrets:\n  a: |${MARK}`,
  `secrets:\n  a: "\\U${MARK}"`,
  `secrets:\n  a: {{${MARK}}}`,
  `secrets:\n  a: "x" ${MARK}`,
  `mongodb: { url: "mongodb://ops:${MARK}@/x?=" }`,
  `webhooks: { a: { url: "${MARK}" } }`,
  `iaas: { a: { type: exec, command: [a], env: { A: "\\0${MARK}" } } }`,
])('the refusal of %j does not repeat the secret', async (config) => {
  const cli = newWorkspace();
  closers.push(cli.remove);
  cli.write('poolscale.yaml', config);
  const { status, stderr } = await cli.run('status');
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.not.stringContaining(MARK.slice(0, 6)) });
});

test('rules that were listed without their user-data can be applied again', async () => {
  const cli = newWorkspace({});
  closers.push(cli.remove);
  const templates = [{ iaas: 'hz', userData: MARK }];
  await cli.applyRules({ pool: 'web', maxContainerCount: 4, templates });
  const [listed] = await cli.json('rule', 'list');
  await cli.applyRules({ ...listed, maxNodes: 3 });
  expect(await cli.json('rule', 'list', '--show-user-data')).toMatchObject([{ maxNodes: 3, templates }]);
  const stale = cli.write('stale.yaml', { ...listed, templates: [{ iaas: 'hz', userData: '[hidden 000000000000]' }] });
  expect((await cli.run('rule', 'apply', stale)).stderr).toContain('stands for text that no rule has now');
});
