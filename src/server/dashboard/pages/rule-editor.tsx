import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { stringify } from 'yaml';
import { type ApiError, call, type Config, type ListedRule, type Plan, type Saved, useTask } from '../api.js';
import { Card, Note, PageHead, Reasons } from '../parts/basics.js';
import { PlanView } from '../parts/plan-view.js';
import { RuleForm, ruleIn } from '../parts/rule-form.js';
import { href } from '../place.js';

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
            <div class="actions">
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
            <div class="actions">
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
