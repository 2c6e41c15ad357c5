import { z } from 'zod';

/* The parts of Hetzner's replies that the driver reads. Other fields are dropped, `root_password` among them. */

const id = z.int();
const address = z.object({ ip: z.string() }).nullish();
export const named = z.object({ id, name: z.string() });

export const server = named.extend({
  status: z.string(),
  created: z.iso.datetime({ offset: true }),
  labels: z.record(z.string(), z.string()),
  public_net: z.object({ ipv4: address, ipv6: address }),
  private_net: z.array(z.object({ network: id.optional(), ip: z.string().optional() })),
  server_type: z.object({ name: z.string() }),
  location: z.object({ name: z.string() }),
  protection: z.object({ delete: z.boolean() }),
});

export const action = z.object({
  id,
  command: z.string(),
  status: z.enum(['running', 'success', 'error']),
  error: z.object({ code: z.string(), message: z.string() }).nullish(),
});

export const serverReply = z.object({ server });
export const actionReply = z.object({ action });
export const actionsReply = z.object({ actions: z.array(action) });
export const createReply = z.object({ server: z.object({ id }), action, next_actions: z.array(action) });

export const pageMeta = z.object({
  pagination: z.object({ next_page: id.nullable(), total_entries: id.nullish() }),
});

export const errorReply = z.object({
  error: z.object({
    code: z.string(),
    message: z.string().catch(''),
    details: z
      .object({
        fields: z.array(z.object({ name: z.string(), messages: z.array(z.string()).catch([]) })).catch([]),
        limits: z.array(z.object({ name: z.string() })).catch([]),
      })
      .catch({ fields: [], limits: [] }),
  }),
});

export type Server = z.output<typeof server>;
export type Action = z.output<typeof action>;
