import type { Labels } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';

const WORD = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const PREFIX = /^[a-z\d]([a-z\d.-]{0,251}[a-z\d])?$/;
const WORD_RULE = 'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

function problemOf(key: string, value: string): string | undefined {
  const slash = key.indexOf('/');
  if (key.startsWith('hetzner.cloud/')) return 'the prefix hetzner.cloud/ is reserved';
  if (slash >= 0 && !PREFIX.test(key.slice(0, slash))) return "a key's prefix must be a lower-case domain name";
  if (!WORD.test(key.slice(slash + 1))) return `a key must be ${WORD_RULE}`;
  return value === '' || WORD.test(value) ? undefined : `a value must be ${WORD_RULE}`;
}

export function checkLabels(labels: Labels): void {
  for (const [key, value] of Object.entries(labels)) {
    const problem = problemOf(key, value);
    if (!problem) continue;
    const label = JSON.stringify(truncate(`${key}=${value}`, 200));
    throw new IaasError('fatal', `Hetzner can't hold the label ${label}: ${problem}`);
  }
}

/** Selectors have no quoting, so the check is what keeps a label from changing their meaning. */
export function selectorFor(labels: Labels): string | undefined {
  checkLabels(labels);
  const terms = Object.entries(labels).map(([key, value]) => (value === '' ? key : `${key}=${value}`));
  return terms.join(',') || undefined;
}
