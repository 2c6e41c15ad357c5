import { createHash } from 'node:crypto';
import type { FastifyRequest } from 'fastify';
import pLimit from 'p-limit';
import { z } from 'zod';
import { DEFAULT_POOL, parseRule, type Rule, RULE_DEFAULTS, ruleSchema } from '../../model/rule.js';
import { checkStored } from '../../rules/book.js';
import type { WrittenRule } from '../../rules/store.js';
import type { Daemon } from '../../scaler/daemon.js';
import { type RuleToSave, saveRules } from '../../scaler/operator/save-rules.js';
import { preview } from '../../scaler/preview.js';
import type { Reading } from '../../scaler/read/reading.js';
import { InputError } from '../../util/errors.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { hideUserData, restoreUserData } from '../hidden-user-data.js';
import { planReply, ruleReply, savedReply } from '../replies.js';
import { type AddRoute, type Call, HttpError, poolParams, type Served } from '../route.js';

/** Each preview reads clusters anew. */
const MOST_PREVIEWS_AT_ONCE = 2;

export function addRuleRoutes(route: AddRoute, app: Served, daemon: Daemon): void {
  const inTurn = pLimit(MOST_PREVIEWS_AT_ONCE);

  const storedRule = async (pool: string): Promise<WrittenRule> => {
    const [rule] = await app.rules.list([pool]);
    if (!rule) throw new HttpError(404, `pool ${pool} has no rule of its own; /api/rules lists the rules`);
    return rule;
  };

  const ofPool = { url: '/api/rules/:pool', params: poolParams };
  route({
    method: 'GET',
    url: '/api/rules',
    operationId: 'listRules',
    summary: 'The rules with their defaults; one that is not valid has an error',
    returns: z.array(ruleReply),
    async handle() {
      const rules = await app.rules.list();
      return rules.map((rule) => ({ ...RULE_DEFAULTS, ...hideUserData(rule), error: checkStored(rule).error }));
    },
  });
  route({
    ...ofPool,
    method: 'GET',
    operationId: 'getRule',
    summary: 'A rule as it was written, with an ETag for If-Match',
    returns: ruleReply,
    async handle({ params, reply }) {
      const rule = await storedRule(params.pool);
      reply.header('etag', versionOf(rule));
      return hideUserData(rule);
    },
  });
  route({
    ...ofPool,
    method: 'PUT',
    operationId: 'saveRule',
    summary: "Create or replace a pool's rule, or with * the default one",
    body: ruleSchema,
    returns: savedReply,
    async handle(call) {
      const stored = await app.rules.list();
      const toSave = ruleIn(call, stored);
      const present = stored.find(({ pool }) => pool === call.params.pool);
      requireUnchanged(call.request, present);
      const [saved] = await saveRules(call.operator, [toSave], 'body');
      call.reply.header('etag', versionOf(await storedRule(call.params.pool)));
      daemon.wake();
      return saved;
    },
  });
  route({
    ...ofPool,
    method: 'DELETE',
    operationId: 'removeRule',
    summary: "Remove a pool's rule; its machines go on running",
    returns: savedReply,
    async handle({ params: { pool }, request, operator }) {
      requireUnchanged(request, await storedRule(pool));
      await app.rules.remove(pool, operator.owner);
      daemon.wake();
      return { pool, result: 'removed' as const, warnings: [] };
    },
  });
  route({
    method: 'POST',
    url: '/api/rules/:pool/preview',
    operationId: 'previewRule',
    summary: 'The plan of each pool that this unsaved rule would serve; changes nothing',
    params: poolParams,
    body: ruleSchema,
    returns: z.array(planReply),
    async handle(call) {
      const stored = await app.rules.list();
      const { written } = ruleIn(call, stored);
      const pool = written.pool === DEFAULT_POOL ? undefined : written.pool;
      const others = new Set(stored.map((rule) => rule.pool).filter((name) => name !== written.pool));
      const readings = await inTurn(() => preview(app, { pool, unsavedRules: [written] }));
      return readings.filter(({ record }) => !others.has(record.pool)).map(planOf);
    },
  });
}

function ruleIn(
  { params: { pool }, body, request }: Call<{ pool: string }, unknown, Rule>,
  stored: WrittenRule[],
): RuleToSave {
  if ((body.pool ?? pool) !== pool)
    throw new InputError(`body: pool is ${body.pool} and the path has ${pool}; make them agree, or leave pool out`);
  const whole = restoreUserData({ pool, ...(request.body as object) }, stored);
  requireUnblanked(whole, { source: 'body' });
  return { written: whole, rule: parseRule(whole, { source: 'body' }) };
}

function planOf({ record: { pool }, plan, errors }: Reading): z.output<typeof planReply> {
  const idle = { pool, add: [], remove: [], restore: [], moves: [], unplaceable: [], reasons: [] };
  return { ...(plan ?? idle), error: errors.join('; ') || undefined };
}

function versionOf(rule: WrittenRule): string {
  return `"${createHash('sha256').update(JSON.stringify(rule)).digest('hex').slice(0, 16)}"`;
}

/** So that an editor that has been open for a while does not undo another's change. */
function requireUnchanged({ headers }: FastifyRequest, stored: WrittenRule | undefined): void {
  const expected = headers['if-match']?.replace(/^W\//, '');
  if (expected !== undefined && !(stored && ['*', versionOf(stored)].includes(expected)))
    throw new HttpError(412, 'the rule has changed since it was read; read it again');
  if (headers['if-none-match'] === '*' && stored)
    throw new HttpError(412, 'the pool already has a rule; edit that one');
}
