type Test = (value: string) => boolean;

const ORDERS = new Map<string, (order: number) => boolean>([
  ['=', (order) => order === 0],
  ['!=', (order) => order !== 0],
  ['<', (order) => order < 0],
  ['<=', (order) => order <= 0],
  ['>', (order) => order > 0],
  ['>=', (order) => order >= 0],
]);
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** What a Nomad constraint asks of a value that is set, for the operators that go beyond equality. */
export function testFor(operator: string, wanted: string): Test | undefined {
  switch (operator) {
    case 'set_contains':
    case 'set_contains_all':
      return (value) => itemsOf(wanted).every((item) => itemsOf(value).includes(item));
    case 'set_contains_any':
      return (value) => itemsOf(wanted).some((item) => itemsOf(value).includes(item));
    case 'version':
    case 'semver': {
      const bounds = itemsOf(wanted).map((bound) => versionTest(bound, operator === 'semver'));
      return bounds.includes(undefined) ? undefined : (value) => bounds.every((bound) => bound?.(value));
    }
    default: {
      const holds = ORDERS.get(operator);
      return holds && ((value) => holds(compare(value, wanted)));
    }
  }
}

function itemsOf(list: string): string[] {
  return list.split(',').map((item) => item.trim());
}

/** As numbers if both are, and otherwise as text. */
function compare(a: string, b: string): number {
  return NUMBER.test(a) && NUMBER.test(b) ? Number(a) - Number(b) : Number(a > b) - Number(a < b);
}

function parseVersion(text: string): { numbers: number[]; prerelease: boolean } | undefined {
  const [, numbers, prerelease] = /^v?(\d+(?:\.\d+)*)(-[\w.~-]+)?(?:\+[\w.~-]+)?$/.exec(text) ?? [];
  return numbers ? { numbers: numbers.split('.').map(Number), prerelease: prerelease !== undefined } : undefined;
}

/** `semver` puts a pre-release just before its release, and `version` never accepts one. */
function versionTest(bound: string, isSemver: boolean): Test | undefined {
  const [, operator = '=', text = ''] = /^(~>|[<>!]=|[<>=])?\s*(.*)$/s.exec(bound) ?? [];
  const wanted = parseVersion(text);
  const holds = ORDERS.get(operator === '~>' && !isSemver ? '>=' : operator);
  if (!wanted || wanted.prerelease || !holds) return undefined;
  const fixed = operator === '~>' ? wanted.numbers.slice(0, -1) : [];
  return (value) => {
    const found = parseVersion(value);
    if (!found || (found.prerelease && !isSemver)) return false;
    const longer = found.numbers.length > wanted.numbers.length ? found : wanted;
    const gaps = longer.numbers.map((_, i) => (found.numbers[i] ?? 0) - (wanted.numbers[i] ?? 0));
    return holds(gaps.find(Boolean) ?? -Number(found.prerelease)) && fixed.every((_, i) => gaps[i] === 0);
  };
}
