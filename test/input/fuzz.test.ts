import { expect, test } from 'vitest';
import fc from 'fast-check';
import { parse as parseWithLibrary, stringify } from 'yaml';
import { expandVariables, parseConfig } from '../../src/app/config/load.js';
import { editsFrom } from '../../src/cli/commands/rule.js';
import { amountFlag, countFlag, durationFlag, pairsFlag, sizeFlag, timeFlag } from '../../src/cli/flags.js';
import { parseTrace } from '../../src/demand/load/trace/read.js';
import { numberIn } from '../../src/demand/source/source.js';
import { Secrets } from '../../src/iaas/secrets.js';
import { renderUserData } from '../../src/iaas/user-data.js';
import { parseRule } from '../../src/model/rule.js';
import { parseSnapshots } from '../../src/model/snapshot-file.js';
import { parseQuantity } from '../../src/provision/kubernetes/model/resources.js';
import { fromTsuru } from '../../src/rules/file.js';
import { InputError } from '../../src/util/errors.js';
import { parseDocuments, parseJson } from '../../src/util/input/documents.js';
import { duration, size } from '../../src/util/input/quantities.js';
import { validate } from '../../src/util/input/validate.js';
import { Redactor } from '../../src/util/redactor.js';

const RUNS = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 400) };
const ODD = ['', ' ', '\n', '\t', '\0', '-', '.', ',', '"', '\\', '0', '1e999', '9'.repeat(30), '\ud800', '٣', 'NaN'];
const BUILT_IN = ['__proto__', 'constructor', 'toString'];

/** Good samples with pieces cut out and put in. Some pieces are long runs, on which a slow pattern would hang. */
function textsLike(samples: string[], pieces: string[] = []) {
  const piece = fc.constantFrom(...ODD, ...BUILT_IN, ...pieces, ...samples);
  const insert = fc.oneof(
    { weight: 30, arbitrary: piece },
    { weight: 8, arbitrary: fc.string({ unit: 'binary', maxLength: 3 }) },
    { weight: 1, arbitrary: piece.map((text) => text.slice(0, 3).repeat(3000)) },
  );
  const edits = fc.array(fc.tuple(fc.nat(999), fc.nat(3), insert), { maxLength: 3 });
  return fc.tuple(fc.constantFrom(...samples), edits).map(([sample, all]) =>
    all.reduce((text, [place, cut, added]) => {
      const at = place % (text.length + 1);
      return text.slice(0, at) + added + text.slice(at + cut);
    }, sample),
  );
}

const anyValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.constantFrom<unknown>(...ODD, ...BUILT_IN, null, -1, 1e308, Infinity, NaN, { toString: 1 }, [[]]),
  fc.constant({ $numberLong: { toString: 1, valueOf: 1 } }),
);

/** A good sample with one of its values, at any depth, replaced or taken out. */
function valuesLike(sample: unknown): fc.Arbitrary<unknown> {
  if (typeof sample !== 'object' || sample === null) return fc.oneof(anyValue, textsLike([String(sample)]));
  const changed = Object.entries(sample).map(([key, child]) =>
    fc
      .option(valuesLike(child), { nil: undefined })
      .map((value) => Object.assign(Array.isArray(sample) ? [] : {}, sample, { [key]: value })),
  );
  return fc.oneof({ weight: 1, arbitrary: anyValue }, ...changed.map((arbitrary) => ({ weight: 4, arbitrary })));
}

/** Each input gives a value that passes `holds`, or a refusal. Both must occur, or the inputs are too poor. */
async function fuzz<Input, Value>(
  inputs: fc.Arbitrary<Input>,
  parse: (input: Input) => Value | Promise<Value>,
  holds: (value: Value) => boolean = () => true,
  refusal?: RegExp,
) {
  const outcomes = new Set<string>();
  const property = fc.asyncProperty(inputs, async (input) => {
    try {
      const value = await parse(input);
      outcomes.add('value');
      return holds(value);
    } catch (error) {
      if (!(refusal ? refusal.test((error as Error).message) : error instanceof InputError)) throw error;
      outcomes.add('refusal');
      return true;
    }
  });
  await fc.assert(property, RUNS);
  expect([...outcomes].sort()).toEqual(['refusal', 'value']);
}

const isAmount = (value: unknown) => typeof value === 'number' && value >= 0 && value < Infinity;
const RULE = {
  pool: 'web',
  maxMemoryRatio: 0.9,
  headroom: '20%',
  maxNodeAge: '30d',
  schedules: [{ days: ['mon'], from: '08:00', to: '18:00', timezone: 'Europe/Berlin', minNodes: 2 }],
  templates: [{ iaas: 'hz', type: 'cx23', memory: '4Gi', labels: { a: 'b' }, trafficLabels: { lb: 'on' } }],
};

test('sizes', () => fuzz(textsLike(['512Mi', '4 GiB', '1.5G', '10']), (text) => validate(size, text), isAmount));

test('durations', () => fuzz(textsLike(['90s', '1h30m', '0.5', '2w']), (text) => validate(duration, text), isAmount));

test('variables', () =>
  fuzz(
    textsLike(['${A}', 'x$${A}${A}', '${constructor}'], ['$', '{', '}']),
    (text) => expandVariables(text, { A: '$&${B}' }, 'file') as string,
    (text) => !text.includes('native code'),
  ));

test('YAML', () => {
  const samples = [stringify(RULE), 'a: &x { b: [1, "2"] }\nc: { <<: *x, d: !!str 3 }\n---\n- |\n  text\n'];
  const pieces = ['&x ', '*x', '<<: ', '? ', ': ', '- ', '{', '[', '!!set ', '!!binary ', '%YAML 1.1\n---\n', '#'];
  return fuzz(textsLike(samples, pieces), (text) => parseDocuments(text, 'file'));
});

test('YAML with aliases reads as the library reads it', () => {
  const shared = fc.array(fc.dictionary(fc.constantFrom('a', 'b', '1'), fc.jsonValue({ maxDepth: 1 })), {
    maxLength: 3,
  });
  const property = fc.property(shared, (maps) => {
    const text = `${stringify({ first: maps, again: maps.toReversed() })}base: &base { a: 1, b: 2 }\nover: { b: 3, <<: *base }`;
    return JSON.stringify(parseDocuments(text, 'file')) === JSON.stringify([parseWithLibrary(text, { merge: true })]);
  });
  fc.assert(property, { ...RUNS, numRuns: 100 });
});

test('JSON', () => fuzz(textsLike([JSON.stringify(RULE)], ['[', '{"a":']), (text) => parseJson(text, 'file')));

test('configs', () => {
  const config = {
    installation: 'prod',
    mongodb: { url: 'mongodb://db' },
    log: { level: 'info' },
    cron: '*/5 * * * *',
    dataDir: '~/data',
    http: { listen: '[::1]:80' },
    iaas: { hz: { type: 'hetzner', defaults: { image: 'a' } } },
    demand: { ci: { url: 'http://ci/queue' } },
    signals: { rps: { prometheus: 'http://u:p@prom/prefix', query: 'up' } },
    webhooks: { chat: { url: 'https://chat/hook', headers: { a: 'b' } } },
  };
  return fuzz(valuesLike(config), (value) => parseConfig({ ...(value as object) }, 'file', {}));
});

test('cron expressions', () =>
  fuzz(textsLike(['*/5 * * * *', '0 8-18/2 1,15 jan-jun mon-fri'], ['*', '/', '/0', '999', 'sun', 'L', '#']), (cron) =>
    parseConfig({ cron }, 'file', {}),
  ));

test('rules', () => fuzz(valuesLike(RULE), (value) => parseRule(value)));

test("tsuru's export", () => {
  const rule = {
    _id: 'a',
    maxcontainercount: { $numberLong: '8' },
    scaledownratio: 1.5,
    maxmemoryratio: 0,
    enabled: true,
  };
  return fuzz(valuesLike(rule), (value) => parseRule(fromTsuru({ ...(value as object) }, { source: 'file' })));
});

test('snapshots', () => {
  const unit = { id: 'u', memory: '1Gi', selector: { a: 'b' } };
  const node = { id: 'n', state: 'ready', createdAt: '2027-01-04T07:00:00Z', metadata: { iaas: 'hz' }, units: [unit] };
  const pool = { pool: 'web', rule: {}, nodes: [node], pending: [{ id: 'p', cpu: 1 }] };
  return fuzz(valuesLike([pool]), (value) => parseSnapshots(value, 'file'));
});

test('traces', () => {
  const samples = [
    'time,load\n2027-01-04T09:00:00Z,3\n2027-01-04T09:05:00Z,4\n2027-01-04T09:10:00Z,5\n',
    'sep=;\nZeit;Last\n24.01.2027 09:00;"1.234,5"\n24.01.2027 09:05;7,25\n',
    '1799053200\t3\n1799053260\t4\n',
    'date,time,load\n1/24/2027,9:00 AM,3\n1/24/2027,1:00 PM,4\n',
  ];
  return fuzz(
    textsLike(samples, [';', ':', '/', 'Z', '+25:00', '1 ', "'"]),
    (text) => parseTrace(text, 'file'),
    ({ times, loads, end }) =>
      loads.every(isAmount) && [...times, end].every((time, i) => time > (times[i - 1] ?? -Infinity)),
  );
});

test.each<[string, string[], (text: string) => unknown]>([
  ['a count', ['50'], (text) => countFlag('--limit', text, 1)],
  ['a time', ['2027-01-04', '2027-01-04T09:00:00+01:00', '12h'], (text) => timeFlag('--since', text)?.toISOString()],
  ['pairs', ['a=1,b=2'], (text) => pairsFlag('--selector', text)],
  ['a duration', ['5m'], (text) => durationFlag('--step', text, 1)],
  ['a size', ['4Gi'], (text) => sizeFlag('--node-memory', text)],
  ['an amount', ['0.5%'], (text) => amountFlag('--max-waiting', text, 'a share', '%')],
  [
    'a template',
    ['iaas=hz,cpu=2', '{ iaas: hz, labels: { a: b } }'],
    (text) => parseRule({ ...RULE, ...editsFrom({ template: [text] }) }),
  ],
])('a flag with %s', (_, samples, parse) => fuzz(textsLike(samples), parse, (value) => !Number.isNaN(value)));

// What these three refuse comes from a pass, so it is the pool's error and not a usage error.

test('user-data', () => {
  const secrets = new Secrets({ join: 'a\n$&{{poolscale.name}}' }, '.', new Redactor());
  return fuzz(
    textsLike(['  {{secrets.join}}\n{{ poolscale.name }} {{.Other}}', '{{secrets.constructor}}'], ['{{', '}}']),
    (text) => renderUserData(text, { name: 'web-1' }, secrets),
    (text) => !/\{\{secrets\.join}}|native code/.test(text),
    /^userData uses /,
  );
});

test('Kubernetes quantities', () =>
  fuzz(
    textsLike(['100m', '1.5Gi', '12e6', '.5'], ['e', 'E', '+']),
    (text) => parseQuantity(text, 3),
    (value) => !Number.isNaN(value),
    /as a quantity$/,
  ));

test('the replies of a queue or a signal', () =>
  fuzz(
    fc.tuple(
      textsLike(['7', '2.5\n', '[1,2]', '{"a":{"b":["3"]}}']),
      fc.option(textsLike(['a.b.0']), { nil: undefined, freq: 2 }),
    ),
    ([text, field]) => numberIn(text, field, new Redactor()),
    (number) => Number.isFinite(number) && number >= 0,
    /^its reply /,
  ));
