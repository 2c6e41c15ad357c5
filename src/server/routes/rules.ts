import { z } from 'zod';
import { isLiving } from '../../model/machine.js';
import { DEFAULT_POOL, RULE_DEFAULTS, ruleSchema } from '../../model/rule.js';
import { RuleBook } from '../../rules/book.js';
import type { WrittenRule } from '../../rules/store.js';
import type { Daemon } from '../../scaler/daemon.js';
import { reviewerOf } from '../../scaler/operator/review-rule.js';
import { saveRules } from '../../scaler/operator/save-rules.js';
import { converted, isPriced, monthlyPriceOf } from '../../scaler/plan/money.js';
import { groupBy } from '../../util/collections.js';
import type { Problem } from '../../util/errors.js';
import { hideUserData } from '../hidden-user-data.js';
import { ruleReply, savedReply } from '../replies.js';
import { type AddRoute, HttpError, poolParams, type Served } from '../route.js';
import { listedRuleReply, removalReply } from '../rule-replies.js';
import { preconditionOf, versionOf } from '../rule-version.js';
import { addDraftRoutes, ruleIn } from './rule-drafts.js';

const MOST_NAMES = 20;

export function addRuleRoutes(route: AddRoute, app: Served, daemon: Daemon): void {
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
    returns: z.array(listedRuleReply),
    async handle() {
      const rules = await app.rules.list();
      const [book, review] = [new RuleBook(rules), await reviewerOf(app)];
      const messagesOf = (problems: Problem[] = []): string[] | undefined =>
        problems.length > 0 ? problems.map(({ message }) => message) : undefined;
      return rules.map((written) => {
        const { rule, error } = book.lookUp(written.pool);
        const { faults, advice } = (rule && review(written.pool, rule)) ?? {};
        const findings = { error, faults: messagesOf(faults), warnings: messagesOf(advice) };
        return { ...RULE_DEFAULTS, ...hideUserData(written), ...findings };
      });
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
      const toSave = ruleIn(call, await app.rules.list());
      const onlyIf = preconditionOf(call.request.headers);
      const [saved] = await saveRules(call.operator, [toSave], 'body', { onlyIf });
      call.reply.header('etag', versionOf(toSave.written));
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
      await storedRule(pool);
      await app.rules.remove(pool, operator.owner, preconditionOf(request.headers));
      daemon.wake();
      return { pool, result: 'removed' as const, warnings: [] };
    },
  });
  route({
    method: 'GET',
    url: '/api/rules/:pool/machines',
    operationId: 'listRuleMachines',
    summary: 'The machines that would go on running without this rule, and their cost',
    params: poolParams,
    returns: removalReply,
    async handle({ params: { pool } }) {
      await storedRule(pool);
      const [rules, ledger] = await Promise.all([app.rules.list(), app.ledger.list()]);
      const ruled = new Set(rules.map((rule) => rule.pool));
      const machines = ledger.filter(
        (each) => isLiving(each) && (ruled.has(each.pool) ? each.pool : DEFAULT_POOL) === pool,
      );
      const prices = machines.map(({ price = {} }) => converted(price, app.settings.exchange)).filter(isPriced);
      const byCurrency = [...groupBy(prices, ({ currency = '' }) => currency)];
      return {
        machines: machines.length,
        names: machines.slice(0, MOST_NAMES).map(({ name }) => name),
        costPerMonth: Object.fromEntries(byCurrency.map(([currency, each]) => [currency, monthlyPriceOf(each)])),
        unpriced: machines.length - prices.length,
        fallsToDefault: pool !== DEFAULT_POOL && ruled.has(DEFAULT_POOL),
      };
    },
  });
  addDraftRoutes(route, app);
}
