// Usage: npm run bench [-- [--json] PART...]
import { availableParallelism, cpus } from 'node:os';
import { Output } from '../dist/cli/output.js';
import { eventList, idlePass } from './database.mjs';
import { yardstick } from './measure.mjs';
import { placement, planner } from './planner.mjs';
import { wholeProcess } from './process.mjs';
import { reaction } from './reaction.mjs';
import { sampling } from './sampling.mjs';

const PARTS = { planner, placement, process: wholeProcess, pass: idlePass, reaction, sampling, events: eventList };
const args = process.argv.slice(2);
const named = args.filter((arg) => arg !== '--json');
const unknown = named.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) {
  console.error(`There is no part "${unknown}". Choose from: ${Object.keys(PARTS).join(', ')}`);
  process.exit(2);
}

const P = await yardstick();
const results = [];
for (const name of named.length > 0 ? named : Object.keys(PARTS)) {
  console.error(`measuring: ${name}`);
  for await (const line of PARTS[name](P)) results.push(line);
}
const out = new Output(args.includes('--json'), (data) => data);
out.result({ P, results }, () => {
  out.line(
    `P is ${P.toFixed(0)} ms on Node ${process.versions.node}, with ${availableParallelism()} cores of ${cpus()[0].model}`,
  );
  const rows = results.map(({ work, measured, unit, goal, met, detail }) => [
    work,
    `${measured} ${unit}`,
    goal,
    met ? 'met' : 'missed',
    detail,
  ]);
  out.table(['WORK', 'MEASURED', 'GOAL', 'RESULT', 'DETAIL'], rows);
});
