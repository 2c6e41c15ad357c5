import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { isMap, parseDocument, stringify } from 'yaml';
import { listSome } from '../../../util/format.js';
import { type ApiError, call, type Config, type ListedRule, type Plan, type Saved, usePoll, useTask } from '../api.js';
import { Badge, Card, Loading, Note, PageHead, Reasons, Table } from '../parts/basics.js';
import { PlanView } from '../parts/plan-view.js';
import { href } from '../place.js';

export function RulesPage(): JSX.Element {
  const { data: rules, error } = usePoll<ListedRule[]>('rules');
  const field = useRef<HTMLInputElement>(null);
  const open = (event: Event): void => {
    event.preventDefault();
    location.assign(href('rules', field.current?.value.trim()));
  };
  return (
    <>
      <PageHead title="Rules">
        <form class="row" onSubmit={open}>
          <input ref={field} aria-label="Pool of the new rule" placeholder="Pool name, or *" required />
          <button>New rule</button>
        </form>
      </PageHead>
      <div class="card">
        {!rules && <Loading error={error} />}
        {rules && (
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
              'Scales by': scalerText,
              Nodes: ({ minNodes, maxNodes }) => `${String(minNodes)} to ${String(maxNodes)}`,
              Rents: templatesOf,
            }}
          />
        )}
      </div>
    </>
  );
}

function scalerText({ maxContainerCount, maxMemoryRatio }: ListedRule): string {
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

interface Stored {
  text: string;
  /** Absent where the pool has no rule of its own yet. */
  etag?: string;
}

export function RuleEditor({ pool, config }: { pool: string; config: Config }): JSX.Element {
  const path = `rules/${encodeURIComponent(pool)}`;
  const [stored, setStored] = useState<Stored>();
  const [text, setText] = useState('');
  const [preview, setPreview] = useState<{ text: string; plans: Plan[] }>();
  const [saved, setSaved] = useState<Saved>();
  const task = useTask();
  useEffect(() => {
    task.run(async () => {
      const first = await startingRule(pool, config);
      setStored(first);
      setText(first.text);
    });
  }, [pool]);

  const isChanged = text !== stored?.text || !stored.etag;
  const plans = preview?.text === text ? preview.plans : undefined;
  const ifUnchanged: Record<string, string> = stored?.etag ? { 'if-match': stored.etag } : { 'if-none-match': '*' };
  const showPlan = (event: Event): void => {
    event.preventDefault();
    setPreview(undefined);
    task.run(async () => {
      const { data } = await call<Plan[]>('POST', `${path}/preview`, { body: ruleIn(text) });
      setPreview({ text, plans: data });
    });
  };
  const save = async (): Promise<void> => {
    const { data, headers } = await call<Saved>('PUT', path, { body: ruleIn(text), headers: ifUnchanged });
    setStored({ text, etag: headers.get('etag') ?? undefined });
    setSaved(data);
  };
  const remove = async (): Promise<void> => {
    if (!confirm(`Remove the rule of pool ${pool}? The default rule then serves it, if there is one.`)) return;
    await call('DELETE', path, { headers: ifUnchanged });
    location.assign(href('rules'));
  };

  return (
    <>
      <PageHead
        title={pool === '*' ? 'Default rule' : `Rule of ${pool}`}
        badge={stored && !stored.etag ? NEW : undefined}
      >
        {stored?.etag && pool !== '*' && (
          <a class="button" href={href('pools', pool)}>
            View pool
          </a>
        )}
        {stored?.etag && (
          <button class="danger" onClick={() => task.run(remove)}>
            Remove rule
          </button>
        )}
      </PageHead>
      {!stored && <Note>{task.error}</Note>}
      {stored && (
        <div class="split even">
          <form class="card" aria-label="Rule" onSubmit={showPlan}>
            <RuleForm text={text} onChange={setText} />
            <div class="actions row">
              <button class={plans ? undefined : 'primary'} aria-busy={task.busy}>
                Preview
              </button>
              <button type="button" disabled={text === stored.text} onClick={() => setText(stored.text)}>
                Undo changes
              </button>
            </div>
          </form>
          <Card title="What it would do">
            <Note>{task.error?.replace(/^body: /, '')}</Note>
            <div aria-live="polite">
              {!plans && (
                <p class="empty">Preview the rule to see its plan for the pool as it is now. Then you can save it.</p>
              )}
              {plans?.length === 0 && <p class="empty">No pool falls under this rule at present.</p>}
              {plans?.map((plan) => (
                <div key={plan.pool}>
                  {pool === '*' && <h3>{plan.pool}</h3>}
                  <Note>{plan.error}</Note>
                  <PlanView {...plan} />
                  <Reasons reasons={plan.reasons} />
                </div>
              ))}
            </div>
            {saved && !isChanged && (
              <Note tone={saved.warnings.length > 0 ? 'warn' : 'good'}>
                {['The rule is saved', ...saved.warnings].join('; ')}.
              </Note>
            )}
            <div class="actions row">
              <button class="primary" disabled={!plans || !isChanged} onClick={() => task.run(save)}>
                Save rule
              </button>
            </div>
          </Card>
        </div>
      )}
    </>
  );
}

const NEW = { label: 'Not saved yet', tone: 'quiet' } as const;

/** The pool's own rule, else a copy of the default one, else a sketch. */
async function startingRule(pool: string, { iaas }: Config): Promise<Stored> {
  for (const name of new Set([pool, '*'])) {
    const answer = await call<ListedRule>('GET', `rules/${encodeURIComponent(name)}`).catch((error: ApiError) => {
      if (error.status !== 404) throw error;
    });
    if (!answer) continue;
    const { pool: its, ...fields } = answer.data;
    return { text: stringify(fields), etag: (its === pool && answer.headers.get('etag')) || undefined };
  }
  return { text: stringify({ maxContainerCount: 8, templates: iaas.slice(0, 1).map((name) => ({ iaas: name })) }) };
}

/** The fields that change most, each with its label and what its absence means. The YAML holds them all. */
const FIELDS = [
  ['minNodes', 'Fewest nodes', '1'],
  ['maxNodes', 'Most nodes', '20'],
  ['maxContainerCount', 'Units a node', 'by memory'],
  ['maxMemoryRatio', 'Share of memory', 'such as 0.9'],
  ['headroom', 'Headroom', '0'],
  ['scaleDownAfter', 'Shrink after', '10m'],
  ['maxRemoveAtOnce', 'Remove at once', '20%'],
  ['maxHourlyCost', 'Most cost an hour', 'no cap'],
] as const;

/** Throws with the line where the text is no YAML map. */
function ruleIn(text: string): object {
  const document = parseDocument(text);
  const [error] = document.errors;
  if (error) throw new Error(error.message.replace(/:\n.*/s, '.'));
  if (!isMap(document.contents)) throw new Error('A rule is a map of fields, such as "maxContainerCount: 8".');
  return document.toJS() as object;
}

/** Two views of one text. */
function RuleForm({ text, onChange }: { text: string; onChange: (text: string) => void }): JSX.Element {
  // "0." on the way to "0.5" must stay as it was typed.
  const [typing, setTyping] = useState<{ key: string; value: string }>();
  const document = parseDocument(text);
  const isSound = document.errors.length === 0 && (isMap(document.contents) || document.contents === null);
  const set = (key: string, value: unknown): void => {
    if (value !== undefined) document.set(key, value);
    else if (document.has(key)) document.delete(key);
    onChange(document.toString());
  };
  const type = (key: string, value: string): void => {
    setTyping({ key, value });
    const typed = value.trim();
    set(key, typed === '' ? undefined : Number.isFinite(Number(typed)) ? Number(typed) : typed);
  };
  const valueOf = (key: string): string => {
    const value = isSound ? document.get(key) : undefined;
    return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
  };
  return (
    <>
      <fieldset class="fields" disabled={!isSound}>
        {FIELDS.map(([key, label, byDefault]) => (
          <label key={key} title={key}>
            {label}
            <input
              placeholder={byDefault}
              autocomplete="off"
              value={typing?.key === key ? typing.value : valueOf(key)}
              onInput={({ currentTarget }) => type(key, currentTarget.value)}
              onBlur={() => setTyping(undefined)}
            />
          </label>
        ))}
        <label class="check row">
          <input
            type="checkbox"
            checked={!isSound || document.get('enabled') !== false}
            onChange={({ currentTarget }) => set('enabled', currentTarget.checked ? undefined : false)}
          />
          Enabled
        </label>
      </fieldset>
      <label>
        The whole rule, as YAML
        <textarea
          rows={Math.min(28, Math.max(8, text.split('\n').length + 1))}
          spellcheck={false}
          autocapitalize="off"
          value={text}
          onInput={({ currentTarget }) => onChange(currentTarget.value)}
        />
      </label>
    </>
  );
}
