import { Command, Option } from 'commander';
import { INIT_FLAGS } from '../app/init/flags.js';
import { UP_FLAGS } from '../app/up/flags.js';
import { flagOf, RULE_FLAGS, RULE_SWITCHES } from '../rules/flags.js';
import { VERSION } from '../util/version.js';

const ONE_POOL = ['--pool <pool>', 'only this pool'] as const;
const VERBOSE = ['--verbose', 'show the arithmetic behind each reason'] as const;
const READ_LIMIT = ['--timeout <duration>', 'how long a cluster may take to answer', '30s'] as const;
const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** The commands and their flags. The code of each is loaded only when it runs, which keeps `--help` quick. */
export function buildProgram(): Command {
  const program = new Command('poolscale')
    .description('Keeps each pool of machines the right size for the work on it.')
    .version(VERSION)
    .option('--config <file>', 'the config file (default: $POOLSCALE_CONFIG, else ./poolscale.yaml)')
    .option('--json', 'print the result as JSON')
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('(--help lists the commands and flags)')
    .exitOverride();
  addSetUpCommands(program);
  addScalingCommands(program);
  addFleetCommands(program);
  addLoadCommands(program);
  addRuleCommands(program.command('rule').description("list and change the pools' rules"));
  addEventCommands(program.command('event').description('read the history, or cancel a running event'));
  addMachineCommands(program.command('machine').description('list, rent, close, replace, remove and adopt machines'));
  addGroupCommands(program.command('group').description("resize a cloud's own node groups"));
  addActions(program);
  return program;
}

function addActions(command: Command): void {
  if (command.commands.length > 0) command.commands.forEach(addActions);
  else command.action(async () => (await import('./invocation.js')).invoke(command));
}

function addSetUpCommands(program: Command): void {
  const up = program
    .command('up')
    .description('make a scaling pool on Hetzner from HCLOUD_TOKEN, or upgrade its daemon');
  for (const [key, [value, meaning]] of Object.entries(UP_FLAGS)) up.option(`${flagOf(key)} ${value}`, meaning);
  up.option('--yes', 'ask nothing, and take the defaults').option(
    '--dry-run',
    'only show what it would make, and the cost',
  );
  program
    .command('down')
    .description("destroy all in the Hetzner project that has the installation's label")
    .option('--yes', 'ask nothing')
    .option('--force', 'also destroy machines that hold local data, or may')
    .option('--installation <name>', "the installation, where up's files are lost")
    .option(`--endpoint ${UP_FLAGS.endpoint[0]}`, UP_FLAGS.endpoint[1])
    .option('--dry-run', 'only show what it would remove');
  const init = program.command('init').description('write a starting config and rule; asks on a terminal');
  for (const [key, [value, meaning]] of Object.entries(INIT_FLAGS)) init.option(`${flagOf(key)} ${value}`, meaning);
  init
    .option('--yes', 'ask nothing, and take the defaults')
    .option('--force', 'replace the config and the rule; the installation and any certificates are kept');
  program.command('health').description("exit with 0 if the daemon's /healthz answers or, without http, the database");
}

function addScalingCommands(program: Command): void {
  program.command('daemon').description('run passes until SIGINT or SIGTERM');
  program
    .command('run-once')
    .description('run one pass and wait for its actions')
    .option(...ONE_POOL);
  program
    .command('plan')
    .description('show what a pass would do and why; changes nothing')
    .option(...ONE_POOL)
    .option('--rule <file>', 'plan under these unsaved rules')
    .option('--snapshot <file>', 'plan from this snapshot, with no config, database or network')
    .option(...VERBOSE);
  program
    .command('snapshot')
    .description('print the snapshot that a pass would plan from')
    .option(...ONE_POOL);
  program
    .command('status')
    .description("show each pool's state, size, load and cost, and the cause where it is not steady")
    .option(...ONE_POOL)
    .option('--verbose', "show every reason with its arithmetic, and each pool's use, services and rollout")
    .option(...READ_LIMIT);
  program
    .command('explain')
    .description('say why something is here, why it waits, and when it will go')
    .argument('<name>', 'a node, machine, unit, service or pool')
    .option(...ONE_POOL)
    .option(...VERBOSE)
    .option(...READ_LIMIT);
  program.command('pause [pool]').description('stop starting actions in one pool, or in all; observing goes on');
  program
    .command('resume [pool]')
    .description('end the pause of one pool, or of all, and close their breakers')
    .option('--keep-own', "without a pool: end only the pause of all, and leave each pool's own pause and breakers");
  program
    .command('check')
    .description('try the config, the database, each cluster, each cloud and each rule; changes nothing');
  program
    .command('demo')
    .description('watch the daemon scale a pool on a simulated cloud and cluster')
    .option('--keep', 'keep running until Ctrl-C, with more pools and a load that goes on changing')
    .option('--port <port>', "the dashboard's port on 127.0.0.1 (default: a free one)")
    .option('--token <token>', 'make the dashboard and the API ask for this token');
  program.command('start', { hidden: true }).description('run the daemon where there is a config, else the demo');
}

function addFleetCommands(program: Command): void {
  program.command('offers [pool]').description('list what the rules may rent, with size, price and stock');
  program
    .command('roll <pool>')
    .description('replace the machines whose template has changed, new first')
    .option('--wait', 'do the work here, with or without a daemon, and exit with 0 once it is done')
    .addOption(new Option('--cancel', 'stop the rollout after the steps that are under way').conflicts('wait'));
  program
    .command('cost')
    .description('show what each pool has cost')
    .option(...ONE_POOL)
    .option('--since <time>', 'a date, an ISO time, or a duration ago', '30d')
    .option('--until <time>', 'up to this')
    .addOption(new Option('--by <period>', 'a row for each day or month, in UTC').choices(['day', 'month']))
    .option('--csv', 'print the result as CSV');
  program
    .command('backup <file>')
    .description('write the database to a file, while the daemon runs or not')
    .option('--force', 'replace the file if it exists');
  program
    .command('restore <file>')
    .description("bring back a backup's rules, and what the database lacks of its history and ledger");
}

function withTraceOptions(command: Command): Command {
  const ofFiles = ['trace', 'column', 'timeColumn', 'start', 'timezone', 'dates', 'decimal'];
  return command
    .addOption(new Option('--prometheus <url>', 'read the load from this server instead of a file').conflicts(ofFiles))
    .option('--query <promql>', 'with --prometheus: the load, as one series')
    .option('--header <name:value>', 'with --prometheus: send this header; may be repeated', collect)
    .option('--since <time>', 'the load from this on: a date, an ISO time, or a duration ago (Prometheus: 30d)')
    .option('--until <time>', 'the load up to this')
    .option('--column <name>', "the load's column, by name or number")
    .option('--time-column <name>', "the time's column, by name or number")
    .option('--every <duration>', "the rows' spacing, where there is no time column (Prometheus: 1m)")
    .option('--start <time>', 'when a trace without dates begins (default: a Monday, 00:00 UTC)')
    .option('--timezone <zone>', 'the zone of times that name no offset (default: UTC)')
    .addOption(new Option('--dates <order>', 'how to read 03/04/2027').choices(['day-first', 'month-first']))
    .addOption(new Option('--decimal <mark>', 'how to read 1,234 and 1.234').choices(['point', 'comma']))
    .option('--peak <units>', 'scale the load so that its maximum is this many units');
}

function addLoadCommands(program: Command): void {
  const backtest = program
    .command('backtest')
    .description('replay a load under a rule, and show the cost and the waiting')
    .option('--rule <file>', 'the rule; repeat to compare several', collect)
    .option('--trace <csv>', 'the load, or - for standard input; with --rule it needs no config or database')
    .option('--pool <pool>', "use this pool's load history and rule, where the flags give no other");
  withTraceOptions(backtest)
    .option('--boot <duration>', 'from renting a machine to its taking units', '3m')
    .option('--step <duration>', 'the time between passes', '1m')
    .option('--unit-memory <size>', "a unit's memory (default: the history's mean, else defaultUnitMemory)")
    .option('--unit-cpu <cores>', "a unit's CPU; under targetUsage, this and its memory are what it uses")
    .option('--node-memory <size>', "a node's memory, where its template states none")
    .option('--node-cpu <cores>', "a node's CPU, where its template states none")
    .option('--price <amount>', "a machine's price an hour, where its template states none")
    .option('--report <file>', 'write an HTML page with load and capacity over time')
    .option('--tune', "search the rule's settings for the best trade-offs")
    .option(
      '--max-waiting <share>',
      'with --tune: choose the cheapest that waits at most this (default: maxWaiting, or 0.1%)',
    )
    .option('--out <file>', 'with --tune: write the chosen rule here');

  const history = program.command('history').description("read a pool's load history, or import one");
  history
    .command('show')
    .description("list a pool's stored load, oldest first")
    .requiredOption('--pool <pool>', 'the pool')
    .option('--since <time>', 'a date, an ISO time, or a duration ago', '1h')
    .option('--until <time>', 'up to this');
  withTraceOptions(history.command('import').requiredOption('--pool <pool>', 'the pool'))
    .description("store a trace as a pool's earlier load, for its forecast and for backtests")
    .argument('[csv]', 'the file, or - for standard input; or give --prometheus')
    .option('--shift', 'move it by whole weeks, so that it leads up to the stored history or the present');
}

function addRuleCommands(rule: Command): void {
  rule
    .command('list')
    .description('list the rules')
    .option('--show-user-data', 'with --json: print user-data, which may hold secrets, in place of its mark')
    .addOption(
      new Option('--show-secrets', 'with --json: print user-data, and blank no secret').implies({ showUserData: true }),
    );
  const set = rule
    .command('set')
    .description("change the given fields of a pool's rule, or create it")
    .argument('<pool>', 'the pool, or "*" for the default rule');
  for (const [field, [value, meaning]] of Object.entries(RULE_FLAGS)) set.option(`${flagOf(field)} ${value}`, meaning);
  for (const [field, meaning] of Object.entries(RULE_SWITCHES)) set.option(`${flagOf(field)} [true|false]`, meaning);
  set
    .addOption(new Option('--enable', 'the same as --enabled true').conflicts(['disable', 'enabled']))
    .addOption(new Option('--disable', 'the same as --enabled false').conflicts('enabled'))
    .option('--template <k=v,…>', 'a template, as pairs or YAML; repeat for several; replaces those stored', collect)
    .option('--unset <field>', 'take a field out of the rule; may be repeated', collect);
  rule
    .command('apply')
    .description("save the rules of a YAML or JSON file, or of tsuru's mongoexport")
    .argument('<file>', 'the file, or - for standard input')
    .option('--prune', 'remove the rules that the file lacks; their machines go on running')
    .option('--allow-empty', 'accept a file with no rule, so that --prune removes every rule')
    .option('--dry-run', 'check the rules and show what would change, and change nothing')
    .option('--max-memory-ratio <ratio>', "for tsuru's rules that took it from docker:scheduler:max-used-memory");
  rule.command('remove <pool>').description("remove a pool's rule; its machines go on running");
}

function addEventCommands(event: Command): void {
  event
    .command('list')
    .description('list events, newest first')
    .option(...ONE_POOL)
    .option('--action <action>', 'only this action, such as add, remove or rebalance')
    .option('--since <time>', 'started at or after this: a date, an ISO time, or a duration ago such as 12h')
    .option('--until <time>', 'started at or before this')
    .option('--running', 'only running events')
    .option('--failed', 'only failed events')
    .option('--limit <count>', 'the most to list', '50');
  event
    .command('show <id>')
    .description('show an event with its reasons and steps')
    .option(...VERBOSE);
  event.command('cancel <id>').description('stop a running event; it undoes what it has not finished');
}

function addMachineCommands(machine: Command): void {
  machine
    .command('list')
    .description("list the ledger's living machines")
    .option(...ONE_POOL);
  machine
    .command('add <pool>')
    .description('rent one machine and wait for it to join')
    .option('--keep', 'leave it for inspection if it fails to join')
    .option('--iaas <name>', 'from this IaaS')
    .option('--type <type>', 'of this type')
    .option('--zone <zone>', 'in this zone')
    .option('--image <image>', 'with this image');
  machine
    .command('remove')
    .description('drain and destroy one machine')
    .argument('<id>', "its name, or the cloud's id")
    .option('--force', 'destroy it without a drain, along with whatever it holds');
  const orders = {
    cordon: 'close one node to new work',
    uncordon: 'open one node again',
    drain: 'close and empty one node, and keep its machine',
    replace: 'rent a new machine, then drain and destroy this one',
  };
  for (const [name, meaning] of Object.entries(orders))
    machine.command(name).description(meaning).argument('<id>', "its name, or the cloud's id");
  machine
    .command('release')
    .description('give up one machine, unharmed')
    .argument('<id>', "its name, or the cloud's id");
  machine
    .command('adopt')
    .description('take over existing machines')
    .argument('[id...]', "the cloud's ids or names")
    .requiredOption('--pool <pool>', 'the pool that they join')
    .requiredOption('--iaas <name>', 'where they are')
    .option('--selector <k=v>', 'all with this label; may be repeated', collect)
    .option(
      '--installation <old>',
      "all with this pool's label under that installation; renames it if its database is here",
    )
    .option('--dry-run', 'only list them');
}

function addGroupCommands(group: Command): void {
  group
    .command('scale')
    .description("resize a cloud's own node group; only the sizes given are sent")
    .argument('<iaas>', "an entry of the config's iaas")
    .argument('<group>', "an Auto Scaling group's name (Tencent: its id), or CLUSTER/NODEGROUP")
    .option('--min <count>', 'its minimum')
    .option('--max <count>', 'its maximum')
    .option('--desired <count>', 'its size')
    .option('--wait', 'wait until it has its new size')
    .option('--timeout <duration>', 'how long all of it may take', '25m');
}
