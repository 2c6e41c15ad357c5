import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useSites } from '../support/clouds.js';
import { eventually } from '../support/wait.js';

const newSite = useSites();

/** Its `observe` fails with the text of said.txt. */
async function leakySite() {
  const site = await newSite();
  site.configure({
    interval: '0.2s',
    secrets: { join: { file: './join.txt' } },
    provisioners: { tiny: { type: 'exec', command: ['sh', '-c', 'cat said.txt >&2; exit 1'] } },
  });
  await site.cli.applyRules({ pool: 'web', maxContainerCount: 4 });
  return site;
}

test('a secret in a file is blanked by a command that rents nothing', async () => {
  const { cli, db } = await leakySite();
  cli.write('join.txt', 'first-hunter2\n');
  cli.write('said.txt', 'bad token first-hunter2');
  for (const command of ['status', 'plan', 'run-once']) {
    const { stdout, stderr } = await cli.run(command);
    expect(stdout + stderr).toContain('bad token [redacted]');
    expect(stdout + stderr).not.toContain('hunter2');
  }
  expect(await db.collection('events').findOne({ error: /bad token \[redacted\]/ })).not.toBeNull();
});

test('a daemon blanks each value of a file that appears, changes and goes', async () => {
  const { cli, db } = await leakySite();
  const daemon = cli.start('daemon');
  const quote = (step: string, text: string) => {
    cli.write('said.txt', `${step}: ${text}.`);
    return eventually(`the error of ${step}`, () => daemon.output.stderr.includes(`${step}: `));
  };
  await quote('no file', 'nothing');
  cli.write('join.txt', 'first-hunter2\n');
  await quote('written', 'first-hunter2');
  cli.write('join.txt', 'other-hunter2\n');
  await quote('changed', 'other-hunter2');
  rmSync(join(cli.folder, 'join.txt'));
  await quote('removed', 'first-hunter2 other-hunter2');
  const { stderr } = await daemon.stop();
  expect(stderr).toContain('removed: [redacted] [redacted].');
  expect(stderr + JSON.stringify(await db.collection('events').find().toArray())).not.toContain('hunter2');
});
