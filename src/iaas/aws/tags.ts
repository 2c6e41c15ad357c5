import type { Filter, Tag } from '@aws-sdk/client-ec2';
import type { Labels } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';

const MOST_TAGS = 50;

function problemOf(key: string, value: string): string | undefined {
  if (/^aws:/i.test(key)) return 'the prefix aws: is reserved';
  if (key === '' || [...key].length > 127) return 'a key has 1 to 127 characters';
  return [...value].length > 256 ? 'a value has at most 256 characters' : undefined;
}

/** In the order of their keys, so that a repeated launch has the same parameters. */
export function toTags(labels: Labels): Tag[] {
  const keys = Object.keys(labels).sort();
  if (keys.length > MOST_TAGS) {
    throw new IaasError('fatal', `AWS holds ${MOST_TAGS} tags, not ${keys.length}; remove some of the template's tags`);
  }
  return keys.map((Key) => {
    const problem = problemOf(Key, labels[Key] ?? '');
    if (problem)
      throw new IaasError('fatal', `AWS can't hold the tag ${JSON.stringify(truncate(Key, 140))}: ${problem}`);
    return { Key, Value: labels[Key] };
  });
}

/** Matches these values as they are, although EC2 reads `*` and `?` as wildcards. */
export function filter(Name: string, ...values: string[]): Filter {
  return { Name, Values: values.map((value) => value.replace(/[\\*?]/g, '\\$&')) };
}
