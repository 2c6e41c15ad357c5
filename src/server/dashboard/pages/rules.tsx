import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { listSome } from '../../../util/format.js';
import { type ListedRule, usePoll } from '../api.js';
import { Badge, PageHead, Table, Waiting } from '../parts/basics.js';
import { href } from '../place.js';

export function RulesPage(): JSX.Element {
  const { data: rules, error } = usePoll<ListedRule[]>('rules');
  const [name, setName] = useState('');
  const open = (event: Event): void => {
    event.preventDefault();
    location.assign(href('rules', name.trim()));
  };
  return (
    <>
      <PageHead title="Rules">
        <form onSubmit={open}>
          <input
            aria-label="Pool of the new rule"
            placeholder="Pool name, or *"
            required
            value={name}
            onInput={({ currentTarget }) => setName(currentTarget.value)}
          />
          <button>New rule</button>
        </form>
      </PageHead>
      <div class="card">
        {rules ? (
          <Table
            rows={rules}
            keyOf={({ pool }) => pool}
            empty="There is no rule yet. Name a pool above to write one."
            columns={{
              Pool: ({ pool }) => <a href={href('rules', pool)}>{pool === '*' ? '* (default)' : pool}</a>,
              State: (rule) =>
                rule.error ? (
                  <span>
                    <Badge label="Invalid" tone="bad" />
                    <small>{rule.error}</small>
                  </span>
                ) : (
                  <Badge label={rule.enabled ? 'Enabled' : 'Disabled'} tone={rule.enabled ? 'good' : 'quiet'} />
                ),
              'Scales by': scalerOf,
              Nodes: ({ minNodes, maxNodes }) => `${String(minNodes)} to ${String(maxNodes)}`,
              Rents: templatesOf,
            }}
          />
        ) : (
          <Waiting error={error} />
        )}
      </div>
    </>
  );
}

function scalerOf({ maxContainerCount, maxMemoryRatio }: ListedRule): string {
  if (typeof maxContainerCount === 'number') return `${maxContainerCount} units a node`;
  return typeof maxMemoryRatio === 'number' ? `${Math.round(maxMemoryRatio * 100)}% of memory` : '–';
}

function templatesOf({ templates, error }: ListedRule): string {
  if (error) return '–';
  const each = ((templates ?? []) as Record<string, string>[]).map(({ iaas, group, type, zone }) =>
    [iaas, group, type, zone].filter(Boolean).join(' '),
  );
  return listSome(each, 3) || 'copies of its nodes';
}
