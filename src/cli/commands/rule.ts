import { isDeepStrictEqual } from 'node:util';
import type { App } from '../../app/open.js';
import { parseRule, type Rule, RULE_DEFAULTS, ruleFields } from '../../model/rule.js';
import { defaultsGained } from '../../rules/advice.js';
import { checkStored } from '../../rules/book.js';
import { readRuleFile, type RuleInFile } from '../../rules/file.js';
import type { WrittenRule } from '../../rules/store.js';
import { type SavedRule, saveRules } from '../../scaler/operator/save-rules.js';
import { hideUserData, restoreUserData } from '../../server/hidden-user-data.js';
import { InputError, messageOf } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { validate } from '../../util/input/validate.js';
import { BLANK, type Redactor } from '../../util/redactor.js';
import { type ExitStatus, type Invocation, withApp } from '../invocation.js';
import type { Cell } from '../output.js';
import { edited, editsFrom, type RuleSetFlags, withFlagNames } from '../rule-edit.js';

interface Saved extends SavedRule {
  /** For a rule from tsuru: the limits that it did not have there. */
  defaults?: Record<string, unknown>;
}

export function list(invocation: Invocation<{ showUserData?: boolean; showSecrets?: boolean }>): Promise<ExitStatus> {
  const { flags, redactor } = invocation;
  const out = flags.showSecrets ? invocation.out.unblanked() : invocation.out;
  const shown = (rule: WrittenRule): object => (flags.showUserData ? rule : hideUserData(rule));
  return withApp(invocation, async (app) => {
    const rules = (await app.rules.list()).map((written) => ({ written, ...checkStored(written) }));
    if (flags.showUserData && out.asJson)
      for (const { written } of rules) requireRestorable(written, flags.showSecrets ? undefined : redactor);
    out.result(
      rules.map(({ written, error }) => ({ pool: written.pool, ...RULE_DEFAULTS, ...shown(written), error })),
      () => {
        const rows = rules.map(({ written, rule }) => [written.pool, ...(rule ? summaryOf(rule) : ['invalid'])]);
        out.list(['POOL', 'ENABLED', 'SCALER', 'NODES', 'SHRINKS AFTER', 'TEMPLATES'], rows, 'There is no rule yet.');
        for (const { error } of rules) if (error !== undefined) out.warn(error);
      },
    );
    return 0;
  });
}

/** A backup that would not restore a rule as it is must fail now, while the rule is still there. */
function requireRestorable(rule: WrittenRule, redactor: Redactor | undefined): void {
  if (JSON.stringify(rule).includes(BLANK))
    throw new Error(`the rule of pool ${rule.pool} holds "${BLANK}", so it can't be restored; correct or remove it`);
  if (redactor && !isDeepStrictEqual(redactor.redactAll(rule), rule)) {
    throw new Error(
      `the rule of pool ${rule.pool} holds the text of a secret, and can't be restored with that blanked; add --show-secrets, and keep the output safe`,
    );
  }
}

function summaryOf(rule: Rule): Cell[] {
  const { maxContainerCount, maxMemoryRatio } = rule;
  const byMemory = maxMemoryRatio === undefined ? undefined : `${maxMemoryRatio} of memory`;
  return [
    rule.enabled ? 'yes' : 'no',
    maxContainerCount === undefined ? byMemory : `${maxContainerCount} units a node`,
    `${rule.minNodes} to ${rule.maxNodes}`,
    formatDuration(rule.scaleDownAfter),
    rule.templates
      ?.map(({ iaas, group, type, zone }) => [iaas, group, type, zone].filter(Boolean).join(' '))
      .join(', '),
  ];
}

export function set(invocation: Invocation<RuleSetFlags>): Promise<ExitStatus> {
  const { args, flags, out } = invocation;
  const pool = args[0] ?? '';
  const edits = editsFrom(flags);
  return withApp(invocation, async (app) => {
    const [stored] = await app.rules.list([pool]);
    const written = edited(stored ?? { pool }, edits);
    const [saved] = await save(invocation, app, [{ written, rule: parseEdited(written), imported: false }], 'rule set');
    out.result(saved, () => out.line(`The rule of pool ${pool} is ${saved?.result}.`));
    return 0;
  });
}

function parseEdited(written: WrittenRule): Rule {
  try {
    return parseRule(written, { source: `rule set ${written.pool}` });
  } catch (error) {
    throw new InputError(withFlagNames(messageOf(error)));
  }
}

export async function apply(invocation: Invocation<{ maxMemoryRatio?: string }>): Promise<ExitStatus> {
  const { args, flags, out } = invocation;
  const ratio = flags.maxMemoryRatio && (Number(flags.maxMemoryRatio) || flags.maxMemoryRatio);
  const maxMemoryRatio = validate(ruleFields.maxMemoryRatio, ratio, { path: ['--max-memory-ratio'] });
  const rules = await readRuleFile(args[0] ?? '', { maxMemoryRatio });
  return withApp(invocation, async (app) => {
    const stored = await app.rules.list();
    const whole = rules.map((one) => ({ ...one, written: restoreUserData(one.written, stored, args[0]) }));
    const saved = await save(invocation, app, whole, args[0] ?? '');
    out.result(saved, () => {
      out.table(
        ['POOL', 'RESULT'],
        saved.map(({ pool, result }) => [pool, result]),
      );
      if (!rules.some(({ imported }) => imported)) return;
      out.line();
      out.line(
        'tsuru had none of these limits. Each imported rule gets their defaults; "poolscale rule set" changes them:',
      );
      for (const [field, value] of Object.entries(defaultsGained())) out.line(`  ${field}: ${String(value)}`);
    });
    return 0;
  });
}

export function remove(invocation: Invocation): Promise<ExitStatus> {
  const { args, out } = invocation;
  const pool = args[0] ?? '';
  return withApp(invocation, async (app) => {
    await app.rules.remove(pool, app.owner);
    out.result({ pool, result: 'removed' }, () =>
      out.line(`The rule of pool ${pool} is removed. Its machines go on running.`),
    );
    return 0;
  });
}

async function save({ out }: Invocation, app: App, rules: RuleInFile[], source: string): Promise<Saved[]> {
  for (const { written } of rules) requireUnblanked(written, { source: `${source}: pool ${written.pool}` });
  const saved = await saveRules(app, rules, source);
  for (const { pool, warnings } of saved) for (const warning of warnings) out.warn(`pool ${pool}: ${warning}`);
  return saved.map((one, index) => ({ ...one, defaults: rules[index]?.imported ? defaultsGained() : undefined }));
}
