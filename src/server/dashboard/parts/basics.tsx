import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { ApiError } from '../api.js';
import { moneys, roughly, type Tone, type Status } from '../words.js';

interface Parent {
  children?: ComponentChildren;
}

let isFirstPage = true;

/** Takes the focus when its page opens, as a page load would. */
export function PageHead({
  title,
  badge,
  children,
}: { title: string; badge?: ComponentChildren } & Parent): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · poolscale`;
    if (!isFirstPage) heading.current?.focus({ preventScroll: true });
    isFirstPage = false;
  }, [title]);
  return (
    <div class="page-head row">
      <h1 ref={heading} tabIndex={-1}>
        {title}
      </h1>
      {badge}
      <div class="actions row">{children}</div>
    </div>
  );
}

export function Card({ title, aside, children }: { title: string; aside?: ComponentChildren } & Parent): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header class="row">
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Badge({ label, tone }: Status): JSX.Element {
  return <span class={`badge ${tone}`}>{label}</span>;
}

export function Note({ tone = 'bad', children }: { tone?: Tone } & Parent): JSX.Element | null {
  if (!children) return null;
  return (
    <div class={`note ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {children}
    </div>
  );
}

export function Stat({ label, value, children }: { label: string; value: ComponentChildren } & Parent): JSX.Element {
  return (
    <div>
      <dt class="fine">{label}</dt>
      <dd class="figure">{value}</dd>
      {children && <dd class="fine">{children}</dd>}
    </div>
  );
}

/** A line may break between currencies, and never inside a figure. */
export function Costs({ amounts }: { amounts: Record<string, number> }): JSX.Element {
  return (
    <>
      {moneys(amounts)
        .split(/ (?=\+)/)
        .map((amount) => (
          <span key={amount} class="amount">
            {amount}
          </span>
        ))}
    </>
  );
}

/** `mark` is a second amount, drawn as a tick. */
export function Meter({
  used,
  of,
  mark,
  label,
}: {
  used: number;
  of: number;
  mark?: number;
  label: string;
}): JSX.Element {
  const percent = of > 0 ? Math.round((100 * used) / of) : 0;
  const shown = Math.min(100, percent);
  return (
    <span class={percent > 100 ? 'meter over' : 'meter'} role="meter" aria-label={label} aria-valuenow={shown}>
      <span style={{ width: `${shown}%` }} />
      {mark ? <i style={{ left: `${Math.min(98, (100 * mark) / of)}%` }} /> : null}
    </span>
  );
}

export function Ago({ time }: { time: string }): JSX.Element {
  const date = new Date(time);
  const ms = Date.now() - date.getTime();
  return (
    <time dateTime={time} title={date.toLocaleString()}>
      {ms < 3000 ? 'just now' : `${roughly(ms)} ago`}
    </time>
  );
}

/** Stands in for data that has not come. */
export function Loading({ error }: { error?: ApiError }): JSX.Element {
  return error ? <Note>{error.message}</Note> : <p class="empty">Loading…</p>;
}

/** A sentence with each command in it set off, so that it can be copied. */
export function Prose({ text = '' }: { text?: string }): JSX.Element {
  return (
    <>
      {text.split(/"(poolscale [^"]*)"/).map((part, index) => (index % 2 ? <Command key={index} text={part} /> : part))}
    </>
  );
}

/** It wraps between words, and not at a flag's hyphens. */
function Command({ text }: { text: string }): JSX.Element {
  return <code>{text.split(' ').flatMap((word, index) => [index > 0 && ' ', <span key={index}>{word}</span>])}</code>;
}

export function Reasons({ reasons }: { reasons: { message: string; detail?: string }[] }): JSX.Element {
  return (
    <ul class="reasons">
      {reasons.map(({ message, detail }, index) => (
        <li key={index} title={detail}>
          <Prose text={message} />
        </li>
      ))}
    </ul>
  );
}

interface ChoiceProps {
  label: string;
  value: string;
  /** Each value's text. */
  options: Record<string, string>;
  /** The address that holds a value. */
  to: (value: string) => string;
}

/** A filter that is kept in the page's address. */
export function Choice({ label, value, options, to }: ChoiceProps): JSX.Element {
  const all = Object.entries({ ...options, [value]: Object.hasOwn(options, value) ? options[value] : value });
  return (
    <select
      aria-label={label}
      value={value}
      onChange={({ currentTarget }) => location.replace(to(currentTarget.value))}
    >
      {all.map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

interface TableProps<Row> {
  rows: Row[];
  keyOf: (row: Row) => string;
  /** By heading. */
  columns: Record<string, (row: Row) => ComponentChildren>;
  empty?: string;
}

/** On a narrow screen each row becomes a block, labelled by the headings. */
export function Table<Row>({ rows, keyOf, columns, empty }: TableProps<Row>): JSX.Element {
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  return (
    <table>
      <thead>
        <tr>
          {Object.keys(columns).map((heading) => (
            <th key={heading} scope="col">
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {Object.entries(columns).map(([heading, cell]) => (
              <td key={heading} data-label={heading}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
