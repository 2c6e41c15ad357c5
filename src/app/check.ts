import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { SCHEMA_VERSION } from '../db/schema.js';
import type { Queue } from '../demand/queue.js';
import { fleetOn } from '../demand/runners.js';
import type { Cloud } from '../iaas/cloud.js';
import { Secrets } from '../iaas/secrets.js';
import { renderUserData } from '../iaas/user-data.js';
import { ARCH_LABEL, isChoice } from '../model/choice.js';
import { ownershipLabels } from '../model/labels.js';
import { DEFAULT_POOL, type Rule, type Template } from '../model/rule.js';
import type { Labels } from '../model/snapshot.js';
import { failed, type Finding, ok, type Verdict, warning } from '../plugin/plugin.js';
import { checkProgram } from '../plugin/script.js';
import type { Provisioner } from '../provision/provisioner.js';
import { warningsFor } from '../rules/advice.js';
import { checkStored } from '../rules/book.js';
import { unsupportedIn } from '../rules/conflicts.js';
import { audit } from '../scaler/audit.js';
import { provisionerNamed } from '../scaler/context.js';
import { preview } from '../scaler/preview.js';
import { completeTemplates } from '../scaler/read/templates.js';
import type { Reading } from '../scaler/read/reading.js';
import { foreignMachines } from '../scaler/status.js';
import { misfits } from '../scaler/usage/report.js';
import { systemClock } from '../util/clock.js';
import { groupBy } from '../util/collections.js';
import { messageOf } from '../util/errors.js';
import { listSome, plural } from '../util/format.js';
import type { Config } from './config/load.js';
import { type App, type AppOptions, openApp } from './open.js';
import { loadPlugins, type Plugins } from './plugins.js';

/** A finding, and the part of the set-up that it is about, such as `iaas hz` or `rule web`. */
export interface CheckLine extends Finding {
  part: string;
}

const MOST_LISTED = 10;
const MOST_REMARKS = 50;

const about = (subject: string, verdict: Verdict): Finding => ({ subject, ...verdict });
const ofRules = (verdict: Verdict): CheckLine[] => [{ part: 'rules', ...about('rules', verdict) }];
const failure = (error: unknown): Verdict => failed(messageOf(error));

/** One part's findings. Whatever it throws is a finding too, so that the other parts are still tried. */
async function tryPart(part: string, subject: string, find: () => Promise<Finding[]>): Promise<CheckLine[]> {
  const findings = await find().catch((error: unknown) => [about(subject, failure(error))]);
  return findings.map((finding) => ({ part, ...finding }));
}

/** Tries everything that a pass would need. It rents, labels and stores nothing. */
export async function runChecks(config: Config, options: AppOptions & { log: Logger }): Promise<CheckLine[]> {
  const { signal, redactor } = options;
  // Every part is tried at once, some with many requests.
  setMaxListeners(0, signal);
  const plugins = await loadPlugins(config, { ...options, clock: systemClock });
  const secrets = new Secrets(config.secrets, config.folder, redactor);
  let app: App | undefined;
  try {
    const parts = await Promise.all([
      tryPart('config', config.file, () => checkConfig(config, secrets, plugins)),
      tryPart('database', 'connection', async () => {
        app = await openApp(config, { ...options, plugins, readOnly: true });
        const where = app.database.embeddedUrl ? `is embedded, under ${app.dataDir}` : 'answers';
        return [about('connection', ok(`${where}; schema version ${SCHEMA_VERSION}`))];
      }),
      ...[...plugins.provisioners].map(([name, provisioner]) =>
        tryPart(`provisioner ${name}`, 'connection', () => provisioner.check(signal)),
      ),
      ...[...plugins.iaas].map(([name, { driver }]) =>
        tryPart(`iaas ${name}`, 'credentials', () => driver.check(undefined, signal)),
      ),
    ]);
    const lines = parts.flat();
    const broken = new Set(lines.filter(({ status }) => status === 'failed').map(({ part }) => part));
    if (!app) return [...lines, ...ofRules(warning('were not tried, because the database failed'))];
    const ruleLines = await checkRules(app, broken).catch((error: unknown) => ofRules(failure(error)));
    signal.throwIfAborted();
    return [...lines, ...ruleLines];
  } finally {
    await app?.close();
  }
}

async function checkConfig(config: Config, secrets: Secrets, plugins: Plugins): Promise<Finding[]> {
  const absent = failed('does not exist; write it, or name another with --config');
  const findings = [about(config.file, config.exists ? ok('is valid') : absent)];
  if (config.installation === undefined)
    findings.push(
      about('installation', warning('is not set; set it, so that machines are found again if the database is lost')),
    );
  if (plugins.provisioners.size === 0)
    findings.push(about('provisioners', warning('is empty; add the cluster to scale')));
  if (plugins.iaas.size === 0) findings.push(about('iaas', warning('is empty; add a cloud to rent from')));
  for (const name of Object.keys(config.secrets))
    findings.push(about(`secrets.${name}`, await secrets.read(name).then(() => ok('can be read'), failure)));
  for (const [name, { bootLog }] of plugins.iaas) {
    const verdict = await bootLog?.readKey().then(() => ok('is a private key'), failure);
    if (verdict) findings.push(about(`iaas.${name}.bootLog.sshKey`, verdict));
  }
  const { timeout, pools, ...common } = config.hooks;
  const sets = [
    ['hooks', common] as const,
    ...Object.entries(pools).map(([pool, own]) => [`hooks.pools.${pool}`, own] as const),
  ];
  for (const [field, hooks] of sets) {
    for (const [name, command] of Object.entries(hooks))
      if (command)
        findings.push({
          ...checkProgram({ command, folder: config.folder, env: process.env }),
          subject: `${field}.${name}`,
        });
  }
  return findings;
}

async function checkRules(app: App, broken: Set<string>): Promise<CheckLine[]> {
  const rules = (await app.rules.list()).map((written) => ({ written, ...checkStored(written) }));
  if (rules.length === 0) return ofRules(warning('there is none; save one with "poolscale rule apply"'));
  const readings = await preview(app, { measuresAll: true });
  const seen = readings.map(({ record }) => record.pool);
  const foreign = await foreignMachines(app, seen);
  const perRule = rules.map(({ written, rule, error = '' }) =>
    tryPart(`rule ${written.pool}`, 'rule', async () => {
      if (!rule) return [about('rule', failed(error))];
      const hasMachine = readings.some(
        ({ record }) => record.machines.length > 0 && [record.pool, DEFAULT_POOL].includes(written.pool),
      );
      return checkRule(app, written.pool, rule, hasMachine, broken);
    }),
  );
  const perPool = readings.map((reading) =>
    tryPart(`pool ${reading.record.pool}`, 'nodes', () => {
      const { record, nodes, errors, renames, stranded } = reading;
      const unread = errors.find((error) => error.startsWith('stale'));
      const sick = (nodes ?? []).filter(({ node }) => node.problem).slice(0, MOST_LISTED);
      return Promise.resolve([
        ...(nodes ? [about('nodes', ok(`has ${plural(nodes.length, 'node')}`))] : []),
        ...(!nodes && unread ? [about('nodes', failed(unread))] : []),
        ...stranded.map((error) => about('machines', failed(error))),
        ...renames.map(({ message }) => about('machines', warning(message))),
        ...sick.map(({ node }) => about(`node ${node.id}`, warning(node.problem ?? ''))),
        ...checkWorkload(reading),
        ...(foreign.get(record.pool) ?? []).map((message) => about('other installations', warning(message))),
      ]);
    }),
  );
  const perQueue = [...app.queues].map(([pool, queue]) =>
    tryPart(`demand ${pool}`, 'queue', async () => [
      ...(await checkQueue(
        app,
        queue,
        readings.find(({ record }) => record.pool === pool),
      )),
      ...(rules.some(({ written }) => [pool, DEFAULT_POOL].includes(written.pool))
        ? []
        : [about('rule', warning(`pool ${pool} has none, so its queue rents nothing; save one, or correct the name`))]),
    ]),
  );
  const perSignal = [...app.signals].map(([name, source]) =>
    tryPart(`signal ${name}`, 'value', async () => [about('value', ok(`is ${await source.read(app.shutdown)}`))]),
  );
  const acrossPools = [...app.clouds]
    .filter(([name]) => !broken.has(`iaas ${name}`))
    .map(([name, { driver }]) => {
      const pools = rules.flatMap(({ written: { pool }, rule }) => {
        const templates = completeTemplates(app.clouds, { pool, rule }).filter(({ iaas }) => iaas === name);
        return rule ? [{ pool, maxNodes: rule.maxNodes, templates }] : [];
      });
      return tryPart(`iaas ${name}`, 'pools', async () => (await driver.checkPools?.(pools, app.shutdown)) ?? []);
    });
  const lines = await Promise.all([...perRule, ...perPool, ...perQueue, ...perSignal, ...acrossPools]);
  return [...lines.flat(), ...sharedGroups(readings)];
}

function checkWorkload(reading: Reading): Finding[] {
  const { use, view, serviceErrors = [] } = reading;
  const remarks = [...audit(reading), ...misfits(reading)];
  const more = [...new Set(remarks.slice(MOST_REMARKS).map(({ subject }) => subject))];
  return [
    ...serviceErrors.map((error) => about('services', failed(error))),
    ...(use?.problems ?? []).slice(0, MOST_LISTED).map((message) => about('measured use', warning(message))),
    ...(view?.notices ?? []).slice(0, MOST_LISTED).map(({ message }) => about('workload', warning(message))),
    ...remarks.slice(0, MOST_REMARKS).map(({ subject, message }) => about(subject, warning(message))),
    ...(more.length > 0 ? [about('workload', warning(`has more such faults, in ${listSome(more)}`))] : []),
  ];
}

/** A machine whose runner did not start is counted as room, and takes no job. */
async function checkQueue(app: App, queue: Queue, { nodes = [] }: Pick<Reading, 'nodes'> = {}): Promise<Finding[]> {
  const { waiting, fleet } = await queue.read(app.shutdown);
  const lacking = nodes.filter(
    ({ node, machine }) =>
      fleet && machine && node.state === 'ready' && fleetOn(fleet, [node.id, machine.name]).runners.length === 0,
  );
  const fix = 'see that its user-data starts a runner and names it after the machine';
  return [
    about('queue', ok(`has ${plural(waiting.length, 'waiting item')}`)),
    ...lacking
      .slice(0, MOST_LISTED)
      .map(({ node }) => about(`node ${node.id}`, warning(`has no runner, so it takes no job; ${fix}`))),
  ];
}

/** A pool owns every member of its group, so two pools would take each other's. */
function sharedGroups(readings: Reading[]): CheckLine[] {
  const uses = readings.flatMap(({ record, groups }) =>
    [...groups].filter(([, { named }]) => named).map(([key]) => ({ key, pool: record.pool })),
  );
  return [...groupBy(uses, ({ key }) => key)]
    .filter(([, users]) => users.length > 1)
    .map(([key, users]) => {
      const pools = listSome(users.map(({ pool }) => pool));
      const verdict = failed(`is in the rules of ${pools}; give each pool its own group`);
      return { part: `group ${key}`, ...about('pools', verdict) };
    });
}

async function checkRule(
  app: App,
  pool: string,
  rule: Rule,
  hasMachine: boolean,
  broken: Set<string>,
): Promise<Finding[]> {
  // A name that the config lacks is a failure below.
  const iaas = rule.templates?.map((template) => template.iaas) ?? [];
  const warnings = warningsFor(rule, { provisioners: [rule.provisioner ?? ''], iaas, hasMachine });
  const findings = [about('rule', ok('is valid')), ...warnings.map((message) => about('rule', warning(message)))];
  let provisioner: Provisioner | undefined;
  try {
    const named = provisionerNamed(app, rule.provisioner);
    provisioner = named.provisioner;
    const unsupported = unsupportedIn(rule, named.name, provisioner);
    if (unsupported !== undefined) findings.push(about('provisioner', failed(unsupported)));
  } catch (error) {
    findings.push(about('provisioner', failure(error)));
  }
  for (const [index, template] of completeTemplates(app.clouds, { pool, rule }).entries()) {
    const checking = checkTemplate(app, { pool, template, provisioner }, broken);
    const found = await checking.catch((error: unknown) => [about('', failure(error))]);
    for (const one of found) findings.push({ ...one, subject: `templates[${index}] ${one.subject}`.trim() });
  }
  return findings;
}

async function checkTemplate(
  app: App,
  { pool, template, provisioner }: { pool: string; template: Template; provisioner?: Provisioner },
  broken: Set<string>,
): Promise<Finding[]> {
  const cloud = app.clouds.get(template.iaas);
  if (!cloud) return [about('iaas', failed(`${template.iaas} is not in the config; add it under "iaas"`))];
  const { driver } = cloud;
  const findings: Finding[] = [];
  if (template.group !== undefined && !driver.groups)
    return [about('group', failed(`iaas ${template.iaas} has no node groups; leave group out`))];
  if (template.trafficLabels && !driver.setLabels)
    findings.push(about('trafficLabels', failed(`iaas ${template.iaas} can't set labels; use hooks instead`)));
  if (template.userData !== undefined && provisioner) {
    const variables = {
      ...(await provisioner.enrol?.({ name: 'check', pool }))?.variables,
      noticeToken: '',
      name: 'check',
      pool,
    };
    const rendering = renderUserData(template.userData, variables, app.secrets);
    findings.push(about('userData', await rendering.then(() => ok('each placeholder has a value'), failure)));
  }
  if (broken.has(`iaas ${template.iaas}`))
    return [...findings, about('', warning(`was not tried, because iaas ${template.iaas} failed`))];
  const labels = ownershipLabels(app.installation, pool);
  if (!isChoice(template)) return [...(await driver.check(template, app.shutdown, labels)), ...findings];
  return [...(await checkChoice(cloud, template, app.shutdown, labels)), ...findings];
}

/** What a template names besides its type and zone is tried with one offer of each architecture. */
async function checkChoice(
  { offers, driver }: Cloud,
  template: Template,
  signal: AbortSignal,
  labels: Labels,
): Promise<Finding[]> {
  const all = await offers.of(template, signal);
  const open = all.filter(({ facts }) => facts.unavailable === undefined);
  const inStock = [...groupBy(open, (offer) => offer.template.type ?? '')].map(([type, some]) => {
    const zones = [...new Set(some.flatMap((offer) => offer.template.zone ?? []))];
    return zones.length > 0 ? `${type} in ${zones.join('/')}` : type;
  });
  const names = listSome(inStock);
  const stock =
    open.length > 0
      ? ok(
          `has ${plural(all.length, 'offer')}, of which ${open.length} can be rented (${names}); "poolscale offers" lists them`,
        )
      : warning(`has no offer that can be rented: ${all[0]?.facts.unavailable}`);
  const named = template.type?.split('|') ?? [];
  const unknown = all.filter(
    ({ template: { type = '' }, facts }) => named.includes(type) && facts.unavailable && !facts.memory,
  );
  const byArch = groupBy(open.length > 0 ? open : all, ({ facts }) => facts.labels?.[ARCH_LABEL]);
  const tried = new Set([
    ...[...byArch.values()].flatMap((some) => some.slice(0, 1)),
    ...unknown.slice(0, MOST_LISTED),
  ]);
  const findings = await Promise.all([...tried].map((offer) => driver.check(offer.template, signal, labels)));
  return [about('offers', stock), ...new Map(findings.flat().map((each) => [JSON.stringify(each), each])).values()];
}
