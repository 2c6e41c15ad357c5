import { z } from 'zod';
import type { Reason } from '../../model/snapshot.js';
import type { Health } from '../../scaler/reports.js';
import { attempt } from '../../util/errors.js';

const NOTICE_TYPES = ['action', 'failure', 'stuck'] as const;

/** An entry of the config's `webhooks`. */
export const webhookSchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL', abort: true })
    .refine((url) => !new URL(url).username && !new URL(url).password, {
      error: 'must hold no user or password; send them as headers.Authorization',
    }),
  format: z.enum(['json', 'slack']).default('json'),
  on: z
    .array(z.enum(NOTICE_TYPES))
    .min(1)
    .default([...NOTICE_TYPES]),
  pools: z.array(z.string().min(1)).min(1).optional(),
  headers: z
    .record(z.string(), z.string())
    .refine(
      (headers) => attempt(() => new Headers(headers)),
      'must be HTTP headers; look for a space in a name or a line break in a value',
    )
    .default({}),
});

export type Webhook = z.output<typeof webhookSchema>;

/** What a webhook is told. */
export interface Notice {
  /** The same in each attempt, so that a receiver can drop a repeat. */
  id: string;
  time: string;
  installation: string;
  pool: string;
  type: Webhook['on'][number];
  /** An earlier `failure` or `stuck` is over. */
  resolved: boolean;
  title: string;
  message: string;
  action?: string;
  event?: string;
  machines?: string[];
  reasons?: Reason[];
  /** In a notice of a pool's trouble. */
  health?: Omit<Health, 'readAt'>;
}

export type Draft = Omit<Notice, 'id' | 'time' | 'installation' | 'resolved'> & { resolved?: boolean };

const SLACK_ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };

export function wants({ on, pools }: Webhook, { type, pool }: Draft): boolean {
  return on.includes(type) && (pools?.includes(pool) ?? true);
}

export function bodyOf(notice: Notice, format: Webhook['format']): object {
  if (format === 'json') return notice;
  const { installation, title, message, event } = notice;
  const text = [`[${installation}] ${title}`, message, event && `poolscale event show ${event}`].filter(Boolean);
  // Names come from clusters and users, so none may become a mention, a link or markup.
  const escaped = text.join('\n').replace(/[&<>]/g, (character) => SLACK_ESCAPES[character] ?? '');
  return { text: escaped, mrkdwn: false, unfurl_links: false, unfurl_media: false };
}
