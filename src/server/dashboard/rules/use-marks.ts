import { useEffect, useState } from 'preact/hooks';
import { call } from '../api.js';
import { type Finding, pathOf } from './replies.js';
import { type Mark, markOf, parse } from './text.js';

/** Half a word is not worth an error. */
const PAUSE_MS = 500;

/** The YAML is read here. The daemon judges its fields, with the code that judges a save. */
export async function check(pool: string, text: string): Promise<Mark[]> {
  const { rule, fault } = parse(text);
  if (fault) return [fault];
  const { data } = await call<Finding[]>('POST', `${pathOf(pool)}/check`, { body: rule });
  return data.map((finding) => markOf(finding, text));
}

/** The problems of the text, once typing has paused, and a way to set them sooner. */
export function useMarks(pool: string, text: string): [Mark[] | undefined, (marks: Mark[]) => void] {
  const [found, setFound] = useState<{ text: string; marks: Mark[] }>();
  const marks = found?.text === text ? found.marks : undefined;
  useEffect(() => {
    if (marks) return undefined;
    let isWanted = true;
    const timer = setTimeout(() => {
      // Preview reports a daemon that does not answer.
      check(pool, text).then(
        (checked) => isWanted && setFound({ text, marks: checked }),
        () => undefined,
      );
    }, PAUSE_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [pool, text, marks]);
  return [marks, (given) => setFound({ text, marks: given })];
}
