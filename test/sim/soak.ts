import { Command, InvalidArgumentError, Option } from 'commander';
import { SABOTAGE } from './sabotage.js';
import { FLEET_SEEDS, GROUP_EVERY, SERVICE_SEEDS } from './scenario.js';
import { type Outcome, Simulation } from './simulation.js';

function wholeNumber(text: string) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

const options = new Command('npm run soak --')
  .description('Runs the real daemon through seeded faults on a virtual clock.')
  .option('--seeds <count>', 'how many seeds to run', wholeNumber, 10_000)
  .option('--from <seed>', 'the first seed', wholeNumber, 1)
  .option('--groups', "run only the seeds that have a cloud's own group")
  .addOption(new Option('--services', 'run only the seeds that have a service').conflicts('groups'))
  .addOption(new Option('--fleet', 'run only the seeds with rollouts and notices').conflicts(['groups', 'services']))
  .option('--replay <seed>', 'run one seed and print its history', wholeNumber)
  .option('--failures <count>', 'stop after this many failures', wholeNumber, 1)
  .addOption(new Option('--without <safeguard>', 'take a safeguard out first').choices(Object.keys(SABOTAGE)))
  .option('--json', "print the result as JSON, with the last seed's history")
  .parse()
  .opts();

const kinds = { services: SERVICE_SEEDS, fleet: FLEET_SEEDS, groups: { every: GROUP_EVERY, remainder: 0 } };
const [, { every: step = 1, remainder = 0 } = {}] = Object.entries(kinds).find(([flag]) => options[flag]) ?? [];
const [first, count] =
  options.replay === undefined
    ? [Math.ceil((options.from - remainder) / step) * step + remainder, options.seeds]
    : [options.replay, 1];
const without = options.without ? ` --without ${options.without}` : '';
SABOTAGE[options.without]?.();
// Faults make many errors, and nothing reads their stacks.
Error.stackTraceLimit = 0;

const result = { seeds: 0, failures: [] as object[], counts: {} as Outcome['counts'], history: [] as string[] };
while (result.seeds < count && result.failures.length < options.failures) {
  const { seed, failure, counts, history } = await new Simulation(first + step * result.seeds++).run();
  result.history = history;
  for (const [what, times] of Object.entries(counts)) result.counts[what] = (result.counts[what] ?? 0) + times;
  if (options.replay !== undefined && !options.json) console.log(history.join('\n'));
  if (result.seeds % 500 === 0) console.error(`${result.seeds} of ${count} seeds`);
  if (!failure) continue;
  result.failures.push({ seed, ...failure });
  console.error(
    `seed ${seed} fails (${failure.check}): ${failure.message}; npm run soak -- --replay ${seed}${without}`,
  );
}

if (options.json) console.log(JSON.stringify(result));
else {
  const { user, system } = process.cpuUsage();
  for (const [what, times] of Object.entries(result.counts).sort())
    console.log(`${String(times).padStart(8)}  ${what}`);
  const pace = `${Math.round((user + system) / 1000 / result.seeds)} ms of CPU a seed`;
  console.log(`${result.seeds - result.failures.length} seeds passed, ${result.failures.length} failed; ${pace}`);
}
process.exitCode = result.failures.length > 0 ? 1 : 0;
