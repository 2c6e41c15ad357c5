import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { parse } from './text.js';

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

/** Another view of the text, for its common fields. */
export function Fields({ text, onChange }: { text: string; onChange: (text: string) => void }): JSX.Element {
  // "0." on the way to "0.5" must stay as it was typed.
  const [typing, setTyping] = useState<{ key: string; value: string }>();
  const { document, rule } = parse(text);
  // While the YAML is broken, they keep what they last showed.
  const shown = useRef(rule);
  if (rule ?? text.trim() === '') shown.current = rule;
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
    const value = shown.current?.[key];
    return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
  };
  return (
    <fieldset class="rule-fields" aria-label="Common fields" disabled={!rule && text.trim() !== ''}>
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
      <label class="switch row">
        <input
          type="checkbox"
          checked={shown.current?.enabled !== false}
          onChange={({ currentTarget }) => set('enabled', currentTarget.checked ? undefined : false)}
        />
        Enabled
      </label>
    </fieldset>
  );
}
