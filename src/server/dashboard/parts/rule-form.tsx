import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { isMap, parseDocument } from 'yaml';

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
export function ruleIn(text: string): object {
  const document = parseDocument(text);
  const [error] = document.errors;
  if (error) throw new Error(error.message.replace(/:\n.*/s, '.'));
  if (!isMap(document.contents)) throw new Error('A rule is a map of fields, such as "maxContainerCount: 8".');
  return document.toJS() as object;
}

/** Two views of one text. */
export function RuleForm({ text, onChange }: { text: string; onChange: (text: string) => void }): JSX.Element {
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
        <label class="check">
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
