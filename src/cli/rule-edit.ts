import { ruleFields } from '../model/rule.js';
import { flagOf, RULE_FLAGS, RULE_SWITCHES } from '../rules/flags.js';
import type { WrittenRule } from '../rules/store.js';
import { InputError } from '../util/errors.js';
import { isRecord, parseDocuments } from '../util/input/documents.js';
import { unknownKeyMessage } from '../util/input/validate.js';
import { pairsFlag } from './flags.js';

export type RuleSetFlags = Partial<
  Record<keyof typeof RULE_FLAGS, string> & Record<keyof typeof RULE_SWITCHES, string | true>
> & {
  enable?: true;
  disable?: true;
  template?: string[];
  unset?: string[];
};

/** A flag's value is text. It is stored as the number or boolean that it spells, as it would be from a file. */
function typed(text: string | true): unknown {
  if (text === true || text === 'true') return true;
  if (text === 'false') return false;
  return /^-?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text) : text;
}

/** The fields that the flags of `rule set` change. An `undefined` one is taken out. */
export function editsFrom({ enable, disable, template, unset = [], ...given }: RuleSetFlags): Record<string, unknown> {
  const edits = new Map<string, unknown>(
    Object.entries(given).map(([field, text]) => [field, field === 'provisioner' ? text : typed(text)]),
  );
  if (enable ?? disable) edits.set('enabled', enable === true);
  if (template) edits.set('templates', template.map(templateFrom));
  for (const field of unset) {
    const fields = Object.keys(ruleFields).filter((known) => known !== 'pool');
    if (!fields.includes(field)) throw new InputError(`--unset: ${unknownKeyMessage(field, fields)}`);
    edits.set(field, undefined);
  }
  if (edits.size === 0) throw new InputError('rule set: no flag was given; "poolscale rule set --help" lists them');
  return Object.fromEntries(edits);
}

export function edited(rule: WrittenRule, edits: Record<string, unknown>): WrittenRule {
  return Object.fromEntries(
    Object.entries({ ...rule, ...edits }).filter(([, value]) => value !== undefined),
  ) as WrittenRule;
}

/** Puts the flag beside each field that a message names, as in `maxNodes (--max-nodes) must be…`. */
export function withFlagNames(message: string): string {
  const fields = Object.keys({ ...RULE_FLAGS, ...RULE_SWITCHES }).join('|');
  return message.replace(new RegExp(`(?<=[:;] |or )(${fields})\\b`, 'g'), (field) => `${field} (${flagOf(field)})`);
}

function templateFrom(text: string): unknown {
  if (!text.trimStart().startsWith('{')) {
    return Object.fromEntries(
      Object.entries(pairsFlag('--template', text)).map(([key, value]) => [key, key === 'iaas' ? value : typed(value)]),
    );
  }
  const [template] = parseDocuments(text, '--template');
  return isRecord(template) ? template : {};
}
