import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { connect, createServer } from 'node:tls';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { runChecks } from '../../src/app/check.js';
import { loadConfig } from '../../src/app/config/load.js';
import { makeCertificates } from '../../src/app/init/certificates.js';
import { writeSetUp } from '../../src/app/init/files.js';
import { CLOUDS, type Given, interview, PROVISIONERS } from '../../src/app/init/interview.js';
import { configText, ruleText } from '../../src/app/init/texts.js';
import { plan } from '../../src/index.js';
import { readConfig } from '../../src/provision/docker/config.js';
import { enrol } from '../../src/provision/docker/enrol.js';
import { readRuleFile } from '../../src/rules/file.js';
import { Redactor } from '../../src/util/redactor.js';
import { IMAGE as AMI, startAws } from '../support/aws/index.js';
import { codeBlocks } from '../support/docs.js';
import { exampleIn, scratchFolder } from '../support/exec.js';
import { send, serve } from '../support/faults.js';
import { startHetzner } from '../support/hetzner/index.js';
import { schemaFaults } from '../support/json-schema.js';
import { startMongo } from '../support/mongo.js';
import { pluginContext, silentLog } from '../support/plugin.js';
import { IMAGE, startTencent } from '../support/tencent/index.js';

const SCHEDULERS = ['swarm', 'kubernetes', 'nomad'] as const;

describe('check', () => {
  const refusal = { status: 403, body: { message: 'this is no scheduler' } };
  const start = async () => ({
    mongo: await startMongo(),
    hetzner: await startHetzner(),
    aws: await startAws(),
    tencent: await startTencent(),
    noScheduler: await serve(
      async (_, response) => send(response, refusal),
      () => refusal,
    ),
  });
  let around: Awaited<ReturnType<typeof start>>;
  beforeAll(async () => {
    around = await start();
    Object.assign(process.env, around.aws.env);
    around.aws.catalogue.imageAliases['resolve:ssm:/aws/service/debian/release/12/latest/amd64'] = AMI;
  });
  afterAll(async () => {
    const { mongo, ...servers } = around;
    await Promise.all([mongo.stop(), ...Object.values(servers).map((server) => server.close())]);
  });

  /** The files that a walk-through's cluster would have left. */
  async function layGround(folder: string) {
    await exampleIn(folder).load('web', 0);
    const pems = await makeCertificates(Date.now());
    const files = {
      'join-token': 'a-join-token',
      'nomad-token': 'a-nomad-token',
      'nomad-agent-ca.pem': pems['ca.pem'],
      'global-cli-nomad.pem': pems['cert.pem'],
      'global-cli-nomad-key.pem': pems['key.pem'],
      'nomad-agent-ca.b64': btoa(pems['ca.pem']),
      'global-client-nomad.b64': btoa(pems['cert.pem']),
      'global-client-nomad-key.b64': btoa(pems['key.pem']),
      kubeconfig: stringify({
        'current-context': 'c',
        contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
        clusters: [{ name: 'c', cluster: { server: around.noScheduler.url, 'insecure-skip-tls-verify': true } }],
        users: [{ name: 'u', user: { token: 'a-token' } }],
      }),
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  }

  const pairs = PROVISIONERS.flatMap((provisioner) => CLOUDS.map((cloud) => [provisioner, cloud] as const));
  test.each(pairs)('finds no fault in the files for %s on %s', async (provisioner, cloud) => {
    const { mongo, hetzner, aws, tencent, noScheduler } = around;
    const folder = scratchFolder();
    await layGround(folder);
    const ofCloud = {
      hetzner: { endpoint: hetzner.url, sshKey: 'ops', firewall: 'nodes' },
      aws: { endpoint: aws.url, region: aws.region, sshKey: 'ops', network: 'subnet-0a', firewall: 'sg-01' },
      tencent: { endpoint: tencent.url, image: IMAGE, sshKey: 'skey-ops00001', network: 'subnet-zone0001' },
      exec: { cloudProgram: './cloud.mjs' },
    }[cloud];
    const ofProvisioner = {
      docker: {},
      swarm: { address: `unix://${folder}/absent.sock` },
      kubernetes: { kubeconfig: 'kubeconfig', joinToken: 'join-token' },
      nomad: { address: noScheduler.url.replace('http', 'https') },
      exec: { clusterProgram: './cluster.mjs' },
    }[provisioner];
    const answers = await interview({ provisioner, cloud, ...ofCloud, ...ofProvisioner });
    const files = await writeSetUp(join(folder, 'new.yaml'), answers, false);
    expect(schemaFaults(files.config)).toEqual([]);
    expect(schemaFaults(files.rule)).toEqual([]);

    const { url, db } = mongo.database();
    await db.collection('rules').insertMany((await readRuleFile(files.rule)).map(({ written }) => written));
    const config = await loadConfig(files.config, {
      POOLSCALE_MONGODB_URL: url,
      HCLOUD_TOKEN: hetzner.token,
      TENCENTCLOUD_SECRET_ID: tencent.section.secretId,
      TENCENTCLOUD_SECRET_KEY: tencent.section.secretKey,
    });
    const { signal } = new AbortController();
    const lines = await runChecks(config, { signal, redactor: new Redactor(), log: silentLog });
    // No scheduler runs here, so reaching one is all that may fail.
    const needsScheduler = (part: string) =>
      SCHEDULERS.includes(provisioner as never) && /^(provisioner|pool) /.test(part);
    expect(lines.filter(({ part, status }) => status === 'failed' && !needsScheduler(part))).toEqual([]);
    const passed = lines.filter(({ status }) => status === 'ok').map(({ subject }) => subject);
    expect(passed).toContain(provisioner === 'exec' ? 'rule' : 'templates[0] userData');
  });
});

describe('a first rule works with work that reserves nothing', () => {
  const GIB = 2 ** 30;
  const node = (id: string, ...units: object[]) => ({ id, metadata: { iaas: 'hz' }, cpu: 2, memory: 4 * GIB, units });
  async function planned(provisioner: string, nodes: object[], pending: object[] = []) {
    const rule = parse(ruleText(await interview({ provisioner, cloud: 'hetzner' })));
    const templates = [{ iaas: 'hz', cpu: 2, memory: '4Gi' }];
    const { add, remove } = plan({ pool: 'web', rule: { ...rule, templates, scaleDownAfter: 0 }, nodes, pending });
    return {
      add: add.length,
      remove: remove.length,
      memoryFields: Object.keys(rule).filter((key) => /Memory/.test(key)),
    };
  }

  test.each(['docker', 'swarm'])('on %s by its use, with no memory field', async (provisioner) => {
    const using = (cpu: number, ...ids: string[]) => ids.map((id) => ({ id, used: { cpu, memory: GIB / 8 } }));
    const busy = [node('a', ...using(0.9, 'u1', 'u2'))];
    const idle = [node('a', ...using(0.1, 'u1')), node('b', ...using(0.1, 'u2'))];
    expect(await planned(provisioner, busy)).toEqual({ add: 1, remove: 0, memoryFields: [] });
    expect(await planned(provisioner, idle)).toMatchObject({ add: 0, remove: 1 });
  });

  test('on Kubernetes with one memory field, and rents only for pods that wait', async () => {
    const idle = [node('a', { id: 'p1' }), node('b', { id: 'p2' })];
    const full = [node('a', { id: 'p1', memory: 3 * GIB })];
    expect(await planned('kubernetes', idle)).toEqual({ add: 0, remove: 1, memoryFields: ['defaultUnitMemory'] });
    expect(await planned('kubernetes', full)).toMatchObject({ add: 0, remove: 0 });
    expect(await planned('kubernetes', full, [{ id: 'p2', memory: 2 * GIB }])).toMatchObject({ add: 1 });
  });
});

const userDataOf = async (given: Given) => parse(ruleText(await interview(given))).templates[0].userData;

test.each(['docker', ...SCHEDULERS])("the user-data for %s is its walk-through's", async (provisioner) => {
  const rule = codeBlocks(`docs/start/${provisioner}-on-hetzner.md`, 'yaml').find((block) =>
    block.startsWith('pool:'),
  )!;
  const [{ userData, zone }] = parse(rule).templates;
  expect(await userDataOf({ provisioner, cloud: 'hetzner', zone: String(zone) })).toBe(userData);
});

test.each(SCHEDULERS)('on EC2, a machine for %s takes its name and joins the given server', async (provisioner) => {
  const userData = await userDataOf({ provisioner, cloud: 'aws', server: '172.31.4.5', pool: 'jobs' });
  expect(parse(userData).hostname).toBe('{{poolscale.name}}');
  expect(userData).toContain('172.31.4.5');
  expect(userData).not.toMatch(/10\\?\.0|web|fsn1/);
});

test('an answer stays text, whatever YAML or the config would make of it', async () => {
  const sshKey = "a: ${HOME} #'[b]";
  const answers = await interview({
    provisioner: 'docker',
    cloud: 'hetzner',
    sshKey,
    pool: '1e3',
    installation: 'null',
  });
  const file = join(scratchFolder(), 'poolscale.yaml');
  writeFileSync(file, configText(answers));
  const config = await loadConfig(file, { HCLOUD_TOKEN: 'token' });
  expect([config.installation, config.iaas.hz.defaults.sshKeys]).toEqual(['null', sshKey]);
  expect(parse(ruleText(answers)).pool).toBe('1e3');
});

test('the certificates open a TLS connection to a machine with a certificate that they issued', async () => {
  const folder = scratchFolder();
  await writeSetUp(join(folder, 'p.yaml'), await interview({ provisioner: 'docker', cloud: 'hetzner' }), false);
  const { tls } = parse(readFileSync(join(folder, 'p.yaml'), 'utf8')).provisioners.hosts;
  const config = readConfig({ tls }, pluginContext({ folder }));
  const { variables } = await enrol('web-1', config, Date.now());
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((name) => variables[`tls.${name}`]);
  const engine = createServer({ ca, cert, key, requestCert: true }, (socket) =>
    socket.end(new X509Certificate(socket.getPeerCertificate().raw).subject),
  );
  await once(engine.listen(0, '127.0.0.1'), 'listening');
  const { port } = engine.address() as AddressInfo;
  const client = connect({ ...config.access.tls, host: '127.0.0.1', port, servername: 'web-1' });
  const [reply] = await once(client, 'data').finally(() => engine.close());
  expect(String(reply)).toBe('CN=poolscale');
});
