import isEqual from 'fast-deep-equal';
import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { stringify } from 'yaml';
import { Table } from '../parts/basics.js';
import type { Draft, Version } from './drafts.js';
import { parse } from './text.js';

interface Props {
  draft: Draft;
  /** What is stored now. */
  theirs: Version;
  /** Gets the text to go on with. */
  onResolve: (text: string) => void;
}

/** Another's change beside the draft, field by field, with the ways on. None of them saves. */
export function Conflict({ draft, theirs, onResolve }: Props): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), [theirs]);
  const { document, rule: mine } = parse(draft.text);
  const [before = {}, now = {}] = [draft.base.etag ? parse(draft.base.text).rule : {}, parse(theirs.text).rule];
  const fields = Object.keys({ ...before, ...now, ...mine });
  const changedIn = (rule = before): string[] => fields.filter((field) => !isEqual(before[field], rule[field]));
  const [byThem, byMe] = [changedIn(now), changedIn(mine)];
  const clashes = byThem.filter((field) => byMe.includes(field) && !isEqual(now[field], mine?.[field]));
  const merge = (): void => {
    for (const field of byThem.filter((each) => !byMe.includes(each))) {
      if (now[field] === undefined) document.delete(field);
      else document.set(field, document.createNode(now[field]));
    }
    onResolve(document.toString());
  };
  const isRemoved = theirs.etag === undefined;
  return (
    <section class="card conflict warn" aria-label="Conflict">
      <h2 ref={heading} tabIndex={-1}>
        Someone {isRemoved ? 'removed' : draft.base.etag ? 'changed' : 'created'} this rule while you were editing
      </h2>
      {!isRemoved && (
        <Table
          rows={[...new Set([...byThem, ...byMe])]}
          keyOf={(field) => field}
          empty="Only the way it is written differs."
          columns={{
            Field: (field) => (
              <span>
                <code>{field}</code>
                {clashes.includes(field) && <small>changed by both</small>}
              </span>
            ),
            Before: (field) => <Value value={before[field]} before={before[field]} />,
            'Saved now': (field) => <Value value={now[field]} before={before[field]} />,
            'Your draft': (field) => (mine ? <Value value={mine[field]} before={before[field]} /> : '?'),
          }}
        />
      )}
      <p class="muted">
        {!mine && 'Mend the YAML of your draft to merge it. '}
        {!isRemoved && clashes.length > 0 && `A merge keeps your ${clashes.join(' and ')}. `}
        Nothing is stored until you preview and save.
      </p>
      <div class="actions row">
        {!isRemoved && (
          <button class="primary" disabled={!mine} onClick={merge}>
            Merge both
          </button>
        )}
        <button onClick={() => onResolve(draft.text)}>{isRemoved ? 'Keep mine' : 'Keep only mine'}</button>
        <button class="danger" onClick={() => onResolve(theirs.text)}>
          Discard mine
        </button>
      </div>
    </section>
  );
}

function Value({ value, before }: { value: unknown; before: unknown }): JSX.Element {
  const linesOf = (each: unknown): string[] =>
    each === undefined ? ['(not set)'] : stringify(each).trimEnd().split('\n');
  const known = new Set(linesOf(before));
  return (
    <pre>
      {linesOf(value).map((line, index) => (
        <div key={index}>{known.has(line) ? line : <mark>{line}</mark>}</div>
      ))}
    </pre>
  );
}
