import pLimit from 'p-limit';
import { z } from 'zod';
import { DEFAULT_POOL, parseRule, ruleSchema } from '../../model/rule.js';
import { RuleChangedError, type WrittenRule } from '../../rules/store.js';
import { requireReachableMinimums, reviewerOf } from '../../scaler/operator/review-rule.js';
import { type RuleToSave, saveRules } from '../../scaler/operator/save-rules.js';
import { preview } from '../../scaler/preview.js';
import { project } from '../../scaler/projection.js';
import type { Reading } from '../../scaler/read/reading.js';
import { FieldError } from '../../util/errors.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { restoreUserData } from '../hidden-user-data.js';
import { type AddRoute, type Call, poolParams, type Served } from '../route.js';
import { checkReply, previewReply, replayReply } from '../rule-replies.js';
import { preconditionOf } from '../rule-version.js';

/** Each preview reads clusters anew. */
const MOST_PREVIEWS_AT_ONCE = 2;

type Preview = z.output<typeof previewReply>;

/** The routes that tell about a rule that has not been saved. None changes anything. */
export function addDraftRoutes(route: AddRoute, app: Served): void {
  const [previewInTurn, replayInTurn] = [pLimit(MOST_PREVIEWS_AT_ONCE), pLimit(1)];
  const ofDraft = { method: 'POST', params: poolParams } as const;
  route({
    ...ofDraft,
    url: '/api/rules/:pool/check',
    operationId: 'checkRule',
    summary: 'What is wrong with this unsaved rule, field by field; asks no cloud or cluster',
    body: z.looseObject({}),
    returns: checkReply,
    async handle(call) {
      try {
        const { rule } = ruleIn(call, await app.rules.list());
        requireReachableMinimums(rule);
        const { faults, advice } = (await reviewerOf(app))(call.params.pool, rule);
        return [...faults, ...advice].map((problem) => ({ ...problem, severity: 'warning' as const }));
      } catch (error) {
        if (!(error instanceof FieldError)) throw error;
        return error.problems.map((problem) => ({ ...problem, severity: 'error' as const }));
      }
    },
  });
  route({
    ...ofDraft,
    url: '/api/rules/:pool/preview',
    operationId: 'previewRule',
    summary: 'The plan, final size and cost of each pool that this unsaved rule would serve; refuses what a save would',
    body: ruleSchema,
    returns: z.array(previewReply),
    async handle(call) {
      const stored = await app.rules.list();
      const toSave = ruleIn(call, stored);
      const others = new Set(stored.map(({ pool }) => pool).filter((name) => name !== call.params.pool));
      return previewInTurn(async () => {
        const [{ warnings = [] } = {}] = await saveRules(app, [toSave], 'body', { dryRun: true });
        return (await previewsOf(app, toSave.written, others)).map((each) => ({ ...each, warnings }));
      });
    },
  });
  route({
    ...ofDraft,
    url: '/api/rules/:pool/replay',
    operationId: 'replayRule',
    summary: "The pool's last 7 days under the rule that serves it and under this unsaved one",
    body: ruleSchema,
    returns: replayReply,
    async handle(call) {
      const { rule } = ruleIn(call, await app.rules.list());
      return replayInTurn(() => app.replayRecentDays(call.params.pool, rule));
    },
  });
}

/** The request's rule, with its user-data put back. A conflict comes first, since it may be why a mark is unknown. */
export function ruleIn(
  { params: { pool }, request }: Call<{ pool: string }, unknown, unknown>,
  stored: WrittenRule[],
): RuleToSave {
  const present = stored.find((rule) => rule.pool === pool);
  if (preconditionOf(request.headers)?.(present) === false)
    throw new RuleChangedError(present && !request.headers['if-match'] ? 'created' : 'changed');
  const sent = { pool, ...(request.body as object) };
  if (sent.pool !== pool) {
    const message = `pool is ${sent.pool} and the path has ${pool}; make them agree, or leave pool out`;
    throw new FieldError([{ path: ['pool'], message }], 'body');
  }
  const whole = restoreUserData(sent, stored);
  requireUnblanked(whole, { source: 'body' });
  return { written: whole, rule: parseRule(whole, { source: 'body' }) };
}

async function previewsOf(app: Served, draft: WrittenRule, others: Set<string>): Promise<Omit<Preview, 'warnings'>[]> {
  const pool = draft.pool === DEFAULT_POOL ? undefined : draft.pool;
  const [drafted, asSaved] = await Promise.all([preview(app, { pool, unsavedRules: [draft] }), preview(app, { pool })]);
  const previews = [];
  for (const reading of drafted.filter(({ record }) => !others.has(record.pool))) {
    const { snapshot, plan } = reading;
    const saved = asSaved.find(({ record }) => record.pool === reading.record.pool);
    // Without a rule that works, a pool stays as it is.
    const before = saved?.plan
      ? saved.snapshot
      : snapshot && { ...snapshot, rule: { ...snapshot.rule, enabled: false } };
    previews.push({
      ...planOf(reading),
      nodes: snapshot?.nodes.length,
      settles: plan && snapshot && (await project(snapshot, app.shutdown)),
      settlesAsSaved: plan && before && (await project(before, app.shutdown)),
    });
  }
  return previews;
}

function planOf({ record: { pool }, plan, errors }: Reading): Omit<Preview, 'warnings'> {
  const idle = { pool, add: [], remove: [], restore: [], moves: [], unplaceable: [], reasons: [] };
  return { ...(plan ?? idle), error: errors.join('; ') || undefined };
}
