import type { z } from 'zod';
import type * as replies from '../../rule-replies.js';

export type ListedRule = z.input<typeof replies.listedRuleReply>;
export type Finding = z.input<typeof replies.checkReply>[number];
export type Preview = z.input<typeof replies.previewReply>;
export type Replay = z.input<typeof replies.replayReply>;
export type Removal = z.input<typeof replies.removalReply>;

export function pathOf(pool: string): string {
  return `rules/${encodeURIComponent(pool)}`;
}
