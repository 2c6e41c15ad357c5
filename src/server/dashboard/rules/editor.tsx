import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { type ApiError, call, type Config, type Saved } from '../api.js';
import { Badge, Card, Loading, Note, PageHead } from '../parts/basics.js';
import { href } from '../place.js';
import { CodeBox } from './code-box.js';
import { Conflict } from './conflict.js';
import { type Draft, drafts, type Version } from './drafts.js';
import { Fields } from './fields.js';
import { Previews } from './preview.js';
import { askToRemove } from './removal.js';
import { Replays } from './replay.js';
import { pathOf, type Preview, type Removal } from './replies.js';
import { etagOf, ifUnchanged, readVersion } from './stored.js';
import { findingIn, lineNumberAt, type Mark, markOf, parse } from './text.js';
import { check, useMarks } from './use-marks.js';

const NEW = { label: 'Not saved yet', tone: 'quiet' } as const;
const DRAFT = { label: 'Draft', tone: 'warn' } as const;

interface Props {
  pool: string;
  config: Config;
}

export function Editor({ pool, config }: Props): JSX.Element {
  const [{ stored, error }, setRead] = useState<{ stored?: Version; error?: ApiError }>({});
  useEffect(() => {
    readVersion(pool, config).then(
      (version) => setRead({ stored: version }),
      (failure: ApiError) => setRead({ error: failure }),
    );
  }, [pool]);
  return stored ? <Editing pool={pool} config={config} stored={stored} /> : <Loading error={error} />;
}

/** What the daemon has said of one text. */
interface Outcome {
  text: string;
  rule: object;
  previews: Preview[];
  saved?: Saved;
}

type Work = 'preview' | 'save' | 'remove';

function Editing({ pool, config, stored }: Props & { stored: Version }): JSX.Element {
  const [draft, setDraft] = useState<Draft>(() => drafts.get(pool) ?? { text: stored.text, base: stored });
  const [theirs, setTheirs] = useState(draft.base.etag === stored.etag ? undefined : stored);
  const [outcome, setOutcome] = useState<Outcome>();
  const [goTo, setGoTo] = useState<{ at: number }>();
  const [{ busy, error }, setTask] = useState<{ busy?: Work; error?: string }>({});
  // State lags behind a double click, and behind typing during a request.
  const now = useRef({ draft, running: new Set<string>() }).current;
  const previewButton = useRef<HTMLButtonElement>(null);
  const { text, base } = draft;
  const [marks, setMarks] = useMarks(pool, text);
  const [path, headers] = [pathOf(pool), ifUnchanged(base)];
  const shown = outcome?.text === text && !theirs ? outcome : undefined;

  const edit = (change: Partial<Draft>): void => {
    now.draft = { ...now.draft, ...change };
    drafts.keep(pool, now.draft);
    setDraft(now.draft);
  };
  const refuse = (found: Mark[]): void => {
    if (now.draft.text !== text) return;
    const first = found.find(({ severity }) => severity === 'error');
    setMarks(found);
    setOutcome(undefined);
    if (first) setGoTo({ at: first.to });
  };
  const run = (kind: Work, work: () => Promise<void>): void => {
    // A preview may wait long for its cluster, and must hold up nothing else.
    const key = `${kind} ${text}`;
    if (now.running.has(key)) return;
    now.running.add(key);
    setTask({ busy: kind });
    const explain = async (failure: ApiError): Promise<void> => {
      if (failure.status === 412) setTheirs(await readVersion(pool, config));
      else if (failure.status === 400) refuse([markOf(findingIn(failure.message, pool), text)]);
      else throw failure;
    };
    void work()
      .catch(explain)
      .then(
        () => setTask({}),
        (failure: Error) => setTask({ error: failure.message }),
      )
      .finally(() => now.running.delete(key));
  };

  const preview = async (): Promise<void> => {
    const [found, { rule }] = [await check(pool, text), parse(text)];
    if (!rule || found.some(({ severity }) => severity === 'error')) return refuse(found);
    setMarks(found);
    const { data } = await call<Preview[]>('POST', `${path}/preview`, { body: rule, headers });
    if (now.draft.text === text) setOutcome({ text, rule, previews: data });
  };
  const save = async (): Promise<void> => {
    if (!shown || shown.saved) return;
    const answer = await call<Saved>('PUT', path, { body: shown.rule, headers });
    edit({ base: { text, etag: etagOf(answer.headers) } });
    setOutcome({ ...shown, saved: answer.data });
  };
  const remove = async (): Promise<void> => {
    if (!(await askToRemove(pool, (await call<Removal>('GET', `${path}/machines`)).data))) return;
    await call('DELETE', path, { headers });
    drafts.drop(pool);
    location.assign(href('rules'));
  };
  const resolve = (resolved: string): void => {
    edit({ text: resolved, base: theirs });
    setTheirs(undefined);
    setOutcome(undefined);
    previewButton.current?.focus();
  };

  const isEdited = text !== base.text;
  const problems = marks?.filter(({ severity }) => severity === 'error') ?? [];
  return (
    <>
      <PageHead
        title={pool === '*' ? 'Default rule' : `Rule of ${pool}`}
        badge={(!base.etag || isEdited) && <Badge {...(base.etag ? DRAFT : NEW)} />}
      >
        {base.etag && pool !== '*' && (
          <a class="button" href={href('pools', pool)}>
            View pool
          </a>
        )}
        {base.etag && (
          <button class="danger" onClick={() => run('remove', remove)}>
            Remove rule
          </button>
        )}
      </PageHead>
      {theirs && <Conflict draft={draft} theirs={theirs} onResolve={resolve} />}
      <div class="rule-editor">
        <form class="card" aria-label="Rule" onSubmit={(event) => (event.preventDefault(), run('preview', preview))}>
          <Fields text={text} onChange={(changed) => edit({ text: changed })} />
          <p class="caption">
            <span class="muted">The whole rule, as YAML</span>
            <span class="fine">Ctrl+Space lists what fits</span>
          </p>
          <CodeBox
            text={text}
            marks={marks}
            goTo={goTo}
            names={{ iaas: config.iaas, provisioner: config.provisioners }}
            onChange={(changed) => edit({ text: changed })}
          />
          <div class="actions row">
            <button ref={previewButton} class={shown ? undefined : 'primary'} aria-busy={busy === 'preview'}>
              Preview
            </button>
            <button type="button" disabled={!isEdited} onClick={() => edit({ text: base.text })}>
              Undo changes
            </button>
            {isEdited && <span class="fine">This tab keeps your draft.</span>}
          </div>
        </form>
        <Card title="What it would do">
          {problems.length > 0 && (
            <Note>
              {problems.map(({ to, message }, index) => (
                <p key={index}>
                  <button class="line-link" onClick={() => setGoTo({ at: to })}>
                    Line {lineNumberAt(text, to)}
                  </button>
                  : {message}
                </p>
              ))}
            </Note>
          )}
          {shown && <Previews previews={shown.previews} isDefault={pool === '*'} />}
          {!shown && problems.length === 0 && (
            <p class="empty">
              {busy === 'preview'
                ? 'Reading the pool from its cluster and cloud…'
                : 'Preview the rule to see where the pool will settle and what it will cost. Then you can save it.'}
            </p>
          )}
          {shown?.saved && (
            <Note tone={shown.saved.warnings.length > 0 ? 'warn' : 'good'}>
              {['The rule is saved', ...shown.saved.warnings].join('; ')}.
            </Note>
          )}
          <Failure message={error} />
          <div class="actions row">
            <button
              class="primary"
              disabled={!shown || (!isEdited && base.etag !== undefined)}
              aria-busy={busy === 'save'}
              onClick={() => run('save', save)}
            >
              Save rule
            </button>
          </div>
        </Card>
      </div>
      {shown && !shown.saved && <Replays previews={shown.previews} rule={shown.rule} />}
    </>
  );
}

/** It comes into sight, wherever the button was. */
function Failure({ message }: { message?: string }): JSX.Element | null {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => void box.current?.scrollIntoView({ block: 'nearest' }), [message]);
  return message === undefined ? null : (
    <div ref={box}>
      <Note>{message}</Note>
    </div>
  );
}
