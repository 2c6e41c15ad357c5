import { isDeepStrictEqual } from 'node:util';
import type { App } from '../../app/open.js';
import { parseRule, type Rule, RULE_DEFAULTS, ruleFields } from '../../model/rule.js';
import { checkStored } from '../../rules/book.js';
import { DEFAULTS_GAINED, readRuleFile, type RuleInFile } from '../../rules/file.js';
import { flagOf, RULE_FLAGS, RULE_SWITCHES } from '../../rules/flags.js';
import type { WrittenRule } from '../../rules/store.js';
import { type SavedRule, type SaveOptions, saveRules } from '../../scaler/operator/save-rules.js';
import { hideUserData, restoreUserData } from '../../server/hidden-user-data.js';
import { defined } from '../../util/collections.js';
import { InputError, messageOf } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { isRecord, parseDocuments } from '../../util/input/documents.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { unknownKeyMessage, validate } from '../../util/input/validate.js';
import { BLANK, type Redactor } from '../../util/redactor.js';
import { pairsFlag } from '../flags.js';
import type { Invocation } from '../invocation.js';
import type { Cell, Output } from '../output.js';

type ListFlags = { showUserData?: boolean; showSecrets?: boolean };

export async function list({ flags, redactor, out: blanked, openApp }: Invocation<ListFlags>): Promise<void> {
  const out = flags.showSecrets ? blanked.unblanked() : blanked;
  const shown = (rule: WrittenRule): object => (flags.showUserData ? rule : hideUserData(rule));
  const app = await openApp();
  const rules = (await app.rules.list()).map((written) => ({ written, ...checkStored(written) }));
  if (flags.showUserData && out.asJson)
    for (const { written } of rules) requireRestorable(written, flags.showSecrets ? undefined : redactor);
  const listed = rules.map(({ written, error }) => ({
    pool: written.pool,
    ...RULE_DEFAULTS,
    ...shown(written),
    error,
  }));
  out.result(listed, () => {
    if (rules.length === 0) return out.line('There is no rule yet.');
    const rows = rules.map(({ written, rule }) => [written.pool, ...(rule ? summaryOf(rule) : ['invalid'])]);
    out.table(['POOL', 'ENABLED', 'SCALER', 'NODES', 'SHRINKS AFTER', 'TEMPLATES'], rows);
    for (const { error } of rules) if (error !== undefined) out.warn(error);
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
  const { maxContainerCount, maxMemoryRatio, targetUsage } = rule;
  const byCount = maxContainerCount && `${maxContainerCount} units a node`;
  const byMemory = maxMemoryRatio && `${maxMemoryRatio} of memory`;
  const byUse = Object.entries(targetUsage ?? {}).map(
    ([what, share]) => `${Number((100 * share).toFixed(2))}% ${what} used`,
  );
  const scalers = targetUsage ? [...byUse, byCount, byMemory] : [byCount ?? byMemory];
  return [
    rule.enabled ? 'yes' : 'no',
    scalers.filter(Boolean).join(', ') || undefined,
    `${rule.minNodes} to ${rule.maxNodes}`,
    formatDuration(rule.scaleDownAfter),
    rule.templates
      ?.map(({ iaas, group, type, zone }) => [iaas, group, type, zone].filter(Boolean).join(' '))
      .join(', '),
  ];
}

export async function set({ args, flags, out, openApp }: Invocation<RuleSetFlags>): Promise<void> {
  const pool = args[0] ?? '';
  const edits = editsFrom(flags);
  const app = await openApp();
  const all = await app.rules.list();
  const stored = all.find((rule) => rule.pool === pool);
  const written = restoreUserData(defined({ ...(stored ?? { pool }), ...edits }), all, `rule set ${pool}`);
  const [saved] = await save(out, app, [{ written, rule: parseEdited(written), imported: false }], 'rule set');
  out.result(saved, `The rule of pool ${pool} is ${saved?.result}.`);
}

function parseEdited(written: WrittenRule): Rule {
  try {
    return parseRule(written, { source: `rule set ${written.pool}` });
  } catch (error) {
    // Puts the flag beside each field that it names, as in `maxNodes (--max-nodes) must be…`.
    const fields = new RegExp(
      `(?<=[:;] |or )(${Object.keys({ ...RULE_FLAGS, ...RULE_SWITCHES }).join('|')})\\b(\\.\\w+)?`,
      'g',
    );
    throw new InputError(messageOf(error).replace(fields, (path, field: string) => `${path} (${flagOf(field)})`));
  }
}

export async function apply({
  args,
  flags,
  out,
  openApp,
}: Invocation<SaveOptions & { maxMemoryRatio?: string; allowEmpty?: boolean }>): Promise<void> {
  const ratio = flags.maxMemoryRatio && (Number(flags.maxMemoryRatio) || flags.maxMemoryRatio);
  const maxMemoryRatio = validate(ruleFields.maxMemoryRatio, ratio, { path: ['--max-memory-ratio'] });
  const rules = await readRuleFile(args[0] ?? '', { maxMemoryRatio, allowEmpty: flags.allowEmpty });
  const app = await openApp();
  const stored = await app.rules.list();
  const whole = rules.map((one) => ({ ...one, written: restoreUserData(one.written, stored, args[0]) }));
  const saved = await save(out, app, whole, args[0] ?? '', flags);
  out.result(saved, () => {
    out.list(saved.map(({ pool, result }) => ({ pool, result })));
    if (flags.dryRun) out.line('This was a dry run, so nothing has changed.');
    if (!rules.some(({ imported }) => imported)) return;
    out.line();
    out.line(
      'tsuru had none of these limits. Each imported rule gets their defaults; "poolscale rule set" changes them:',
    );
    for (const [field, value] of Object.entries(DEFAULTS_GAINED)) out.line(`  ${field}: ${String(value)}`);
  });
}

export async function remove({ args, out, openApp }: Invocation): Promise<void> {
  const pool = args[0] ?? '';
  const app = await openApp();
  await app.rules.remove(pool, app.owner);
  out.result({ pool, result: 'removed' }, `The rule of pool ${pool} is removed. Its machines go on running.`);
}

/** A rule from tsuru gets `defaults`: the limits that it did not have there. */
async function save(
  out: Output,
  app: App,
  rules: RuleInFile[],
  source: string,
  options?: SaveOptions,
): Promise<SavedRule[]> {
  for (const { written } of rules) requireUnblanked(written, { source: `${source}: pool ${written.pool}` });
  const saved = await saveRules(app, rules, source, options);
  for (const { pool, warnings } of saved) for (const warning of warnings) out.warn(`pool ${pool}: ${warning}`);
  return saved.map((one, index) => ({ ...one, defaults: rules[index]?.imported ? DEFAULTS_GAINED : undefined }));
}

interface RuleSetFlags extends Partial<Record<keyof typeof RULE_FLAGS | keyof typeof RULE_SWITCHES, string | true>> {
  enable?: true;
  disable?: true;
  template?: string[];
  unset?: string[];
}

/** A flag's value is text. It is stored as the number or boolean that it spells, as it would be from a file. */
function typed(text: string | true): unknown {
  if (text === true || text === 'true') return true;
  if (text === 'false') return false;
  return /^-?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text) : text;
}

/** A name stays text, whatever it spells. */
function typedExcept(name: string, texts: Record<string, string | true>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, key === name ? text : typed(text)]));
}

/** The fields that the flags of `rule set` change. An `undefined` one is taken out. */
export function editsFrom({ enable, disable, template, unset = [], ...given }: RuleSetFlags): Record<string, unknown> {
  const edits: Record<string, unknown> = typedExcept('provisioner', given);
  if (enable ?? disable) edits.enabled = enable === true;
  if (typeof given.targetUsage === 'string')
    edits.targetUsage = typedExcept('', pairsFlag('--target-usage', given.targetUsage));
  if (template) edits.templates = template.map(templateFrom);
  for (const field of unset) {
    const fields = Object.keys(ruleFields).filter((known) => known !== 'pool');
    if (!fields.includes(field)) throw new InputError(`--unset: ${unknownKeyMessage(field, fields)}`);
    edits[field] = undefined;
  }
  if (Object.keys(edits).length === 0)
    throw new InputError('rule set: no flag was given; "poolscale rule set --help" lists them');
  return edits;
}

function templateFrom(text: string): unknown {
  if (!text.trimStart().startsWith('{')) return typedExcept('iaas', pairsFlag('--template', text));
  const [template] = parseDocuments(text, '--template');
  return isRecord(template) ? template : {};
}
