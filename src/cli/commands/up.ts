import { locateConfig } from '../../app/config/load.js';
import { installationIn } from '../../app/init/files.js';
import { wishesFrom } from '../../app/up/answers.js';
import { Refusal, type Removal, removalsOf, Teardown } from '../../app/up/down.js';
import type { UpGiven } from '../../app/up/flags.js';
import { commandFor, stepsAfterUp } from '../../app/up/next-steps.js';
import { type Item, planUp, type UpPlan } from '../../app/up/plan.js';
import { hasOtherKey, isEmpty, NOUNS, Project } from '../../app/up/project.js';
import { readState, saveState } from '../../app/up/state.js';
import type { Surroundings } from '../../app/up/surroundings.js';
import { bringUp } from '../../app/up/up.js';
import { systemClock } from '../../util/clock.js';
import { InputError, messageOf } from '../../util/errors.js';
import { formatMoney, plural } from '../../util/format.js';
import type { ExitStatus, Invocation } from '../invocation.js';
import { type Output, showStep } from '../output.js';
import { ask, askSecret, confirm, hasTerminal } from '../prompts.js';

type Switches = { yes?: boolean; dryRun?: boolean };
type DownFlags = Switches & { force?: boolean; installation?: string; endpoint?: string };

export async function up(invocation: Invocation<UpGiven & Switches>): Promise<ExitStatus> {
  const { yes, dryRun = false, ...given } = invocation.flags;
  const config = configOf(invocation, 'up');
  const last = readState(config);
  const wishes = await wishesFrom(given, last, !yes && hasTerminal() ? ask : undefined);
  const around = await surroundings(invocation, config);
  const plan = await planUp(wishes, given, last, around);
  const { answers, items, cost } = plan;
  const { out } = invocation;
  const summary = { installation: answers.installation, provisioner: answers.provisioner, config, dryRun, items, cost };
  printPlan(dryRun ? out : out.beforeResult(), plan);
  if (dryRun) {
    out.result(summary, 'Nothing was changed.');
    return 0;
  }
  const isNews =
    items.some(({ action }) => action !== 'keep') ||
    !last?.isUp ||
    JSON.stringify(last.answers) !== JSON.stringify(answers);
  if (isNews && !yes && !(await agreed('Go ahead?', 'up', out))) return 1;

  const result = await bringUp(plan, around).catch((error: unknown) => {
    const ways = `"${commandFor(config, 'up')}" goes on from here, and "${commandFor(config, 'down')}" removes what was made.`;
    throw new Error(`${messageOf(error)}\n${ways}`, { cause: error });
  });
  const next = stepsAfterUp(config, answers, result.worker);
  out.result({ ...summary, ...result, next }, () => {
    const { changed, manager } = result;
    out.line();
    out.line(
      `Installation ${answers.installation} is up${manager?.address ? `, with its manager at ${manager.address}` : ''}.`,
    );
    out.line(changed.length > 0 ? `Made or changed: ${changed.join(', ')}.` : 'Nothing had to change.');
    for (const { command, why } of next) for (const line of ['', `${why}:`, `  ${command}`]) out.line(line);
  });
  return 0;
}

export async function down(invocation: Invocation<DownFlags>): Promise<ExitStatus> {
  const { out } = invocation;
  const { yes, dryRun = false, force = false, ...given } = invocation.flags;
  const config = configOf(invocation, 'down');
  const saved = readState(config);
  const installation = given.installation ?? saved?.answers.installation ?? (await installationIn(config));
  if (!installation)
    throw new InputError(
      `down: up has written no ${config} here; run down where up ran, or give --config or --installation`,
    );
  const namesake = saved?.answers.installation === installation ? saved : undefined;
  const around = await surroundings(invocation, config);
  const project = new Project(installation, given.endpoint ?? namesake?.answers.endpoint, around);
  const survey = await project.survey();
  const state = namesake && !hasOtherKey(survey, namesake) ? namesake : undefined;
  if (namesake && !state && given.installation === undefined)
    throw new InputError(
      `down: the project's installation ${installation} was not made from this folder; run down where it was, or name it with --installation`,
    );
  const teardown = new Teardown(project, survey, state, around);
  if (isEmpty(survey)) {
    if (state && !dryRun) saveState(config, { ...state, isUp: false });
    out.result(
      { installation, dryRun, items: [], objections: [] },
      `The token's project has nothing of installation ${installation}.`,
    );
    return 0;
  }
  try {
    const items = removalsOf(survey);
    printItems(dryRun ? out : out.beforeResult(), items);
    const objections = await teardown.objections(force);
    if (dryRun) {
      out.result({ installation, dryRun, items, objections }, () => {
        for (const objection of objections) out.line(`It would refuse: ${objection}`);
        out.line('Nothing was changed.');
      });
      return 0;
    }
    if (objections.length > 0) throw new Refusal(objections);
    const question = `Destroy installation ${installation}${force ? ', with any data on its machines' : ''}?`;
    if (!yes && !(await agreed(question, 'down', out))) return 1;
    const done = await teardown.run(force).catch((error: unknown) => {
      if (error instanceof Refusal) throw error;
      const ways = `"${commandFor(config, 'down')}" goes on from here. The daemon may be stopped; "${commandFor(config, 'up')}" brings all back.`;
      throw new Error(`${messageOf(error)}\n${ways}`, { cause: error });
    });
    out.result({ installation, dryRun, items: done, objections }, () => {
      const kept = done.filter(({ action }) => action === 'keep');
      for (const { kind, name, detail = '' } of kept) out.line(`Kept the ${nounOf(kind)} ${name}: ${detail}.`);
      out.line(`Installation ${installation} is down. The files here are left as they are.`);
      if (state?.answers.provisioner === 'docker')
        out.line('Its pools are paused; stop its daemon, if that still runs.');
      else if (!state && !teardown.reachesDaemon)
        out.line('Stop its daemon, if one runs, or that will rent new machines.');
    });
    return 0;
  } finally {
    await teardown.close();
  }
}

function configOf({ configFile }: Invocation, command: string): string {
  const { file } = locateConfig(configFile, process.env);
  if (file === '-' || file === '') throw new InputError(`${command}: --config must name a file`);
  return file;
}

async function surroundings(invocation: Invocation<Switches>, config: string): Promise<Surroundings> {
  if (!process.env.HCLOUD_TOKEN?.trim()) {
    if (invocation.flags.yes || !hasTerminal())
      throw new InputError(
        'HCLOUD_TOKEN is not set; export an API token of the Hetzner project, with Read & Write permission',
      );
    process.env.HCLOUD_TOKEN = await askSecret('An API token of the Hetzner project, with Read & Write permission');
  }
  const { signal, redactor } = invocation;
  return { config, env: process.env, clock: systemClock, signal, redactor, sshPort: 22, step: showStep };
}

async function agreed(question: string, command: string, out: Output): Promise<boolean> {
  if (!hasTerminal())
    throw new InputError(`${command}: there is no terminal to ask on, so nothing was changed; add --yes to go ahead`);
  const isAgreed = await confirm(question);
  if (!isAgreed) out.beforeResult().line('Nothing was changed.');
  return isAgreed;
}

const nounOf = (kind: Item['kind']): string => (kind === 'manager' || kind === 'worker' ? kind : NOUNS[kind]);

function printItems(out: Output, items: (Item | Removal)[]): void {
  out.list(items.map(({ action, kind, name, detail = '' }) => ({ action, what: nounOf(kind), name, detail })));
  out.line();
}

function printPlan(out: Output, { items, cost: { start, most, maxNodes, currency } }: UpPlan): void {
  const price = ({ perHour, perMonth }: typeof start): string =>
    `${formatMoney(perHour, currency)} an hour, ${formatMoney(Number(perMonth.toFixed(2)), currency)} a month`;
  printItems(out, items);
  out.line(`At its smallest it costs ${price(start)}, before VAT.`);
  out.line(`With ${plural(maxNodes, 'worker')}, and the dearest types, it costs ${price(most)}.`);
  out.line();
}
