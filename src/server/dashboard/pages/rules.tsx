import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { listSome, plural } from '../../../util/format.js';
import { type Config, usePoll } from '../api.js';
import { Badge, Loading, Note, PageHead, Table } from '../parts/basics.js';
import { pageOf, Pager, Search, usePaging } from '../parts/paging.js';
import { href } from '../place.js';
import { drafts } from '../rules/drafts.js';
import type { Editor } from '../rules/editor.js';
import type { ListedRule } from '../rules/replies.js';
import type { Status } from '../words.js';
import '../rules/rules.css';

const POLL_MS = 10_000;
const PAGE = 50;

export function RulesPage(): JSX.Element {
  const { data: rules, error } = usePoll<ListedRule[]>('rules', POLL_MS);
  const field = useRef<HTMLInputElement>(null);
  const open = (event: Event): void => {
    event.preventDefault();
    location.assign(href('rules', field.current?.value.trim()));
  };
  const unsaved = drafts.pools().filter((pool) => rules?.every((rule) => rule.pool !== pool));
  return (
    <>
      <PageHead title="Rules">
        <form class="row" onSubmit={open}>
          <input ref={field} aria-label="Pool of the new rule" placeholder="Pool name, or *" required />
          <button>New rule</button>
        </form>
      </PageHead>
      {unsaved.length > 0 && (
        <p class="row">
          Drafts of new rules:
          {unsaved.map((pool) => (
            <a key={pool} class="button" href={href('rules', pool)}>
              {pool}
            </a>
          ))}
        </p>
      )}
      <div class="card rule-list">{rules ? <RuleList rules={rules} /> : <Loading error={error} />}</div>
    </>
  );
}

/** Broken rules come first. */
function RuleList({ rules }: { rules: ListedRule[] }): JSX.Element {
  const paging = usePaging(PAGE);
  const sorted = rules.toSorted((a, b) => Number(isBroken(b)) - Number(isBroken(a)));
  const [rows, count] = pageOf(sorted, paging, (rule) => `${rule.pool} ${stateOf(rule).label} ${templatesOf(rule)}`);
  const broken = rules.filter(isBroken).length;
  return (
    <>
      {rules.length > 0 && (
        <header class="row">
          <p class="muted" role="status">
            {paging.search && `${count} of `}
            {plural(rules.length, 'rule')}
            {broken > 0 && <span class="ink bad"> · {broken} broken</span>}
          </p>
          <Search paging={paging} label="Search the rules" />
        </header>
      )}
      <Table
        rows={rows}
        keyOf={({ pool }) => pool}
        empty={paging.search ? 'No rule matches.' : 'There is no rule yet. Name a pool above to write one.'}
        columns={{
          Pool: ({ pool }) => (
            <span>
              <a href={href('rules', pool)}>{pool === '*' ? '* (default)' : pool}</a>
              {drafts.get(pool) && <small>has a draft</small>}
            </span>
          ),
          State: (rule) => (
            <span>
              <Badge {...stateOf(rule)} />
              <small>{rule.error ?? (rule.faults ?? rule.warnings)?.join('; ')}</small>
            </span>
          ),
          'Scales by': scalerText,
          Nodes: ({ minNodes, maxNodes }) => `${String(minNodes)} to ${String(maxNodes)}`,
          Rents: templatesOf,
        }}
      />
      <Pager paging={paging} count={count} noun="rule" />
    </>
  );
}

function isBroken(rule: ListedRule): boolean {
  return stateOf(rule).tone === 'bad';
}

function stateOf({ error, faults, warnings, enabled }: ListedRule): Status {
  if (error) return { label: 'Invalid', tone: 'bad' };
  if (!enabled) return { label: 'Disabled', tone: 'quiet' };
  if (faults) return { label: 'Broken', tone: 'bad' };
  return warnings ? { label: 'Warning', tone: 'warn' } : { label: 'Enabled', tone: 'good' };
}

function scalerText({ targetUsage, maxContainerCount, maxMemoryRatio }: ListedRule): string {
  const percent = (share: unknown): string =>
    typeof share === 'number' ? `${Math.round(share * 100)}%` : String(share);
  const uses = Object.entries(targetUsage ?? {}).map(([what, share]) => `${percent(share)} ${what} used`);
  if (uses.length > 0) return uses.join(', ');
  if (typeof maxContainerCount === 'number') return `${plural(maxContainerCount, 'unit')} a node`;
  return typeof maxMemoryRatio === 'number' ? `${percent(maxMemoryRatio)} of memory` : '–';
}

function templatesOf({ templates, error }: ListedRule): string {
  if (error) return '–';
  const each = ((templates ?? []) as Record<string, string>[]).map(({ iaas, group, type, zone }) =>
    [iaas, group, type, zone].filter(Boolean).join(' '),
  );
  return listSome(each, 3) || 'copies of its nodes';
}

/** The editor is larger than all other pages together, so it is fetched only here. */
export function RuleEditor(props: { pool: string; config: Config }): JSX.Element {
  const [loaded, setLoaded] = useState<{ Editor: typeof Editor } | 'failed'>();
  useEffect(() => void import('../rules/editor.js').then(setLoaded, () => setLoaded('failed')), []);
  if (loaded === 'failed') return <Note>The editor could not be fetched. Reload the page.</Note>;
  return loaded ? <loaded.Editor {...props} /> : <Loading />;
}
