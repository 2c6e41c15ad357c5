import { expect, test } from 'vitest';
import { parseRule, type RuleInput } from '../../../src/model/rule.js';
import type { Labels, Node, Unit } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { seeded } from '../../support/random.js';
import { GIB } from './builders.js';

const MINUTE = 60_000;
const WEEK = 7 * 24 * 60;
const BOOT = 3;
const SCALE_DOWN_AFTER = 10;
const TEMPLATES = ['a', 'b'].flatMap((zone) => [
  { iaas: 'cloud', type: 'small', zone, memory: 4 * GIB, pricePerHour: 0.011 },
  { iaas: 'cloud', type: 'large', zone, memory: 16 * GIB, pricePerHour: 0.035 },
]);

type Rented = Node & { units: Unit[]; born: number };

/** A pass a minute over a cloud that sells out and a scheduler that puts each unit on the emptiest node. */
function runWeek(seed: number, written: Partial<RuleInput>, loadAt: (minute: number) => number) {
  const { chance, pick, between } = seeded(seed);
  const rule = parseRule({
    maxMemoryRatio: 1,
    maxNodes: 50,
    scaleDownAfter: SCALE_DOWN_AFTER * 60,
    templates: TEMPLATES,
    ...written,
  });
  const time = (minute: number) => new Date(Date.UTC(2027, 0, 4) + minute * MINUTE).toISOString();
  const free = (node: Rented) => node.memory! - node.units.reduce((sum, unit) => sum + unit.memory!, 0);
  const outcome = {
    dearestGrowth: 0,
    shortestLife: Infinity,
    deaths: 0,
    refusals: 0,
    waiting: 0,
    capped: 0,
    left: {} as Record<string, number>,
  };
  const timers: { surplusSince?: string; savingSince?: string; consolidatedAt?: string } = {};
  const soldOut = new Map<Labels, number>();
  const avoided = new Map<Labels, number>();
  const options = TEMPLATES.map(({ type, zone }) => ({ type, zone }));
  let nodes: Rented[] = [];
  let pending: Unit[] = [];
  let serial = 0;
  let wasIdle = false;

  for (let minute = 0; minute < WEEK; minute++) {
    const now = time(minute);
    if (chance(0.004)) soldOut.set(pick(options), minute + between(20, 240));
    const victim = chance(0.002) ? pick(nodes.filter(({ state }) => state === 'ready')) : undefined;
    if (victim) {
      pending.push(...victim.units.splice(0));
      Object.assign(victim, { state: 'unready', stateSince: now });
      outcome.deaths++;
    }
    let count = pending.length + nodes.flatMap(({ units }) => units).length;
    // Nothing but a node's age could change the last plan, and that can wait.
    if (wasIdle && !victim && count === loadAt(minute) && minute % 240 !== 0) continue;
    for (; count < loadAt(minute); count++) pending.push({ id: `u${++serial}`, memory: pick([0.5, 1, 2]) * GIB });
    for (; count > loadAt(minute); count--)
      (pending.length > 0 ? pending : pick(nodes.filter(({ units }) => units.length)).units).pop();
    for (const node of nodes) if (node.state === 'booting' && minute >= node.born + BOOT) node.state = 'ready';
    pending = pending.filter((unit) => {
      const [emptiest] = nodes.filter(({ state }) => state === 'ready').sort((a, b) => free(b) - free(a));
      return !(emptiest && free(emptiest) >= unit.memory! && emptiest.units.push(unit));
    });
    outcome.waiting += Number(pending.length > 0);

    const unavailable = [...avoided].filter(([, until]) => until > minute).map(([option]) => option);
    const plan = planPool({ pool: 'web', rule, now, nodes, pending, unavailable, ...timers });
    timers.surplusSince = plan.surplus && plan.remove.length === 0 ? (timers.surplusSince ?? now) : undefined;
    timers.savingSince = plan.saving ? (timers.savingSince ?? now) : undefined;
    const isSettled = nodes.every(({ state }) => state === 'ready') && !plan.surplus && !plan.saving;
    wasIdle = isSettled && unavailable.length + plan.add.length + plan.remove.length + plan.moves.length === 0;
    outcome.capped += Number(plan.reasons.some(({ code }) => code === 'max-hourly-cost'));
    for (const { unit, from, to } of plan.moves) {
      const [source, target] = [from, to].map((id) => nodes.find((node) => node.id === id)!.units);
      target.push(
        ...source.splice(
          source.findIndex(({ id }) => id === unit),
          1,
        ),
      );
    }
    for (const node of nodes.filter(({ id }) => plan.remove.includes(id))) {
      expect(node.units).toEqual([]);
      const cause = plan.leaving ?? 'surplus';
      outcome.left[cause] = (outcome.left[cause] ?? 0) + 1;
      if (cause !== 'repair') outcome.shortestLife = Math.min(outcome.shortestLife, minute - node.born);
    }
    nodes = nodes.filter(({ id }) => !plan.remove.includes(id));
    for (const { metadata, template, replaces } of plan.add) {
      if (replaces) timers.consolidatedAt = now;
      if ((soldOut.get(options[template!]) ?? 0) > minute) {
        avoided.set(options[template!], minute + 3);
        outcome.refusals++;
        continue;
      }
      const { memory, pricePerHour } = TEMPLATES[template!];
      nodes.push({
        id: `n${++serial}`,
        state: 'booting',
        createdAt: now,
        born: minute,
        units: [],
        metadata,
        memory,
        pricePerHour,
        replaces,
      });
      outcome.dearestGrowth = Math.max(
        outcome.dearestGrowth,
        nodes.reduce((sum, node) => sum + node.pricePerHour!, 0),
      );
    }
  }
  return outcome;
}

test('in a week of tides, stock-outs and deaths, growth never passes the cap', () => {
  const tide = (minute: number) => Math.round(24 - 22 * Math.cos((Math.floor(minute / 60) / 24) * 2 * Math.PI));
  const week = runWeek(1, { maxHourlyCost: 0.11, consolidate: true, maxNodeAge: '1d' }, tide);
  expect(week.dearestGrowth).toBeLessThanOrEqual(0.11 + 1e-9);
  expect(week.dearestGrowth).toBeGreaterThan(0.1);
  for (const exercised of [week.capped, week.deaths, week.refusals, week.left.repair, week.left.consolidation])
    expect(exercised).toBeGreaterThan(0);
});

test.each([1, 2, 3])('under a steady load no node is bought and returned within scaleDownAfter (seed %d)', (seed) => {
  const week = runWeek(seed, { maxHourlyCost: 0.3, consolidate: true, maxNodeAge: '2d' }, () => 24);
  expect(week.shortestLife).toBeGreaterThan(SCALE_DOWN_AFTER);
  expect(week.left.repair).toBeGreaterThanOrEqual(week.deaths - 1);
  expect(week.deaths).toBeGreaterThan(5);
  expect(week.waiting / WEEK).toBeLessThan(0.02);
});
