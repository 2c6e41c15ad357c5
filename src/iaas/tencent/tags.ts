import type { Labels } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';
import { type Api, inChunks, type Reply } from './api.js';
import { instanceIdOf } from './ids.js';

const MOST_TAGS = 50;
const TAGS_PER_CALL = 10;
const TAG_TEXT = /^[\p{L}\p{N} +=._:/@-]{0,127}$/u;
const RESERVED = /^(qcs:|project|qcloud|tencent)/i;

export function toTags(labels: Labels): { Key: string; Value: string }[] {
  const tags = Object.entries(labels).map(([Key, Value]) => ({ Key, Value }));
  if (tags.length > MOST_TAGS) {
    throw new IaasError(
      'fatal',
      `an instance holds ${MOST_TAGS} tags, not ${tags.length}; shorten the template's tags`,
    );
  }
  for (const { Key, Value } of tags) {
    const refusal = (rule: string): IaasError =>
      new IaasError('fatal', `Tencent can't hold the tag ${JSON.stringify(truncate(Key, 140))}: ${rule}`);
    if (RESERVED.test(Key)) throw refusal('keys that start with qcs:, project, qcloud or tencent are reserved');
    if (Key === '' || !TAG_TEXT.test(Key) || !TAG_TEXT.test(Value)) {
      throw refusal('a key or a value has at most 127 letters, digits, spaces and +-=._:/@');
    }
  }
  return tags;
}

/** CVM sets tags only at a launch. Later changes go through the Tag service, which needs the account's number. */
export async function changeTags(
  api: Api,
  machine: string,
  changes: Record<string, string | null>,
  signal: AbortSignal,
): Promise<void> {
  const id = instanceIdOf(machine);
  const removed = Object.keys(changes).filter((key) => changes[key] === null);
  const added = toTags(Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== null)) as Labels);
  const { AccountId } = await api.retrying('sts:GetCallerIdentity', {}, signal);
  const ResourceList = [`qcs::cvm:${api.settings.region}:uin/${AccountId}:instance/${id}`];
  const confirm = ({ FailedResources: [failure] }: Reply<'tag:TagResources'>): void => {
    if (failure) throw new IaasError('fatal', `Tencent left the tags of ${id}: ${failure.Code} (${failure.Message})`);
  };
  for (const some of inChunks(added, TAGS_PER_CALL)) {
    const Tags = some.map(({ Key, Value }) => ({ TagKey: Key, TagValue: Value }));
    confirm(await api.retrying('tag:TagResources', { ResourceList, Tags }, signal));
  }
  for (const TagKeys of inChunks(removed, TAGS_PER_CALL)) {
    confirm(await api.retrying('tag:UnTagResources', { ResourceList, TagKeys }, signal));
  }
}
