// Adds up the tests' reports. A skipped test is a failure, and so is a step that failed without a failing test.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const [folder, failedSteps] = process.argv.slice(2);
const reports = readdirSync(folder)
  .filter((file) => file.endsWith('.json'))
  .map((file) => JSON.parse(readFileSync(join(folder, file), 'utf8')));
const total = (...fields) =>
  reports.flatMap((report) => fields.map((field) => report[field])).reduce((a, b) => a + b, 0);

const passed = total('numPassedTests');
const failed = Math.max(total('numFailedTests', 'numPendingTests', 'numTodoTests'), Number(failedSteps));
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
