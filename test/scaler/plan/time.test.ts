import { describe, expect, test } from 'vitest';
import type { RuleInput } from '../../../src/model/rule.js';
import { counts, GIB, node, nodes, NOTHING, plan, said, sized, units } from './builders.js';

const templates = [{ iaas: 'cloud', memory: 4 * GIB }];
const COUNT = { maxContainerCount: 10, minNodes: 0, templates };

describe('schedules', () => {
  const floorAt = (schedules: RuleInput['schedules'], now: string, bootTime?: number) =>
    plan({ ...COUNT, schedules }, [], { now, bootTime }).add.length;
  const office = [
    {
      days: ['mon', 'tue', 'wed', 'thu', 'fri'] as const,
      from: '08:00',
      to: '18:00',
      timezone: 'Europe/Berlin',
      minNodes: 10,
    },
  ] as never;

  test.each([
    ['2026-03-27T06:59:59Z', 0],
    ['2026-03-27T07:00:00Z', 10],
    ['2026-03-27T16:59:59Z', 10],
    ['2026-03-27T17:00:00Z', 0],
    ['2026-03-28T12:00:00Z', 0],
    ['2026-03-30T05:59:00Z', 0],
    ['2026-03-30T06:00:00Z', 10],
  ])('follow local time in winter and summer: at %s the floor is %d', (now, floor) => {
    expect(floorAt(office, now)).toBe(floor);
  });

  const night = [{ from: '02:30', to: '04:00', timezone: 'Europe/Berlin', minNodes: 2 }];
  test.each([
    ['2026-03-29T00:59:00Z', 0],
    ['2026-03-29T01:00:00Z', 2],
    ['2026-03-29T02:00:00Z', 0],
    ['2026-10-25T00:29:00Z', 0],
    ['2026-10-25T00:30:00Z', 2],
    ['2026-10-25T01:15:00Z', 0],
    ['2026-10-25T01:30:00Z', 2],
    ['2026-10-25T02:59:00Z', 2],
    ['2026-10-25T03:00:00Z', 0],
  ])('read the wall clock where 02:30 is skipped or repeated: at %s the floor is %d', (now, floor) => {
    expect(floorAt(night, now)).toBe(floor);
  });

  test('open a boot time early, and close on time', () => {
    expect(floorAt(office, '2026-03-27T06:56:59Z', 180)).toBe(0);
    expect(floorAt(office, '2026-03-27T06:57:00Z', 180)).toBe(10);
    expect(floorAt(office, '2026-03-27T16:59:00Z', 180)).toBe(10);
    expect(floorAt([{ from: '08:00', to: '08:01', minNodes: 1 }], '2026-03-27T07:58:00Z', 600)).toBe(1);
  });

  test('a window past midnight belongs to the day it starts', () => {
    const friday = [{ days: ['fri' as const], from: '22:00', to: '02:00', timezone: 'America/St_Johns', minNodes: 1 }];
    expect(floorAt(friday, '2027-01-09T05:29:00Z')).toBe(1);
    expect(floorAt(friday, '2027-01-09T05:30:00Z')).toBe(0);
    expect(floorAt(friday, '2027-01-08T05:00:00Z')).toBe(0);
  });

  test('of several the highest hold, and they replace the rule’s own', () => {
    const always = { from: '00:00', to: '24:00' };
    const rest = { now: '2027-01-04T23:59:30Z', pending: units(100) };
    expect(
      floorAt(
        [
          { ...always, minNodes: 2 },
          { ...always, minNodes: 4 },
        ],
        rest.now,
      ),
    ).toBe(4);
    const result = plan(
      {
        ...COUNT,
        schedules: [
          { ...always, maxNodes: 2 },
          { ...always, maxNodes: 3 },
        ],
      },
      [],
      rest,
    );
    expect(result.add).toHaveLength(3);
    expect(said(result, 'schedule')).toMatch(/minNodes is 0, maxNodes 3/);
  });

  test('keep idle nodes while open', () => {
    const rule = { ...COUNT, schedules: office };
    expect(counts(plan(rule, nodes(Array(10).fill(0)), { now: '2026-03-27T12:00:00Z' }))).toEqual(NOTHING);
    expect(plan(rule, nodes(Array(10).fill(0)), { now: '2026-03-27T17:00:00Z' }).remove).toHaveLength(10);
  });
});

describe('headroom', () => {
  test('a number of units is rented for, and kept', () => {
    expect(plan({ ...COUNT, headroom: 2 }, nodes([10, 8])).add).toHaveLength(0);
    expect(plan({ ...COUNT, headroom: 3 }, nodes([10, 8])).add).toHaveLength(1);
    expect(plan(COUNT, nodes([5, 5, 5])).remove).toHaveLength(1);
    expect(plan({ ...COUNT, headroom: 3 }, nodes([5, 5, 5])).remove).toHaveLength(0);
  });

  test('a share follows the load, and is rounded up', () => {
    expect(plan({ ...COUNT, headroom: '25%' }, nodes([8, 8])).add).toHaveLength(0);
    expect(plan({ ...COUNT, headroom: '26%' }, nodes([8, 8])).add).toHaveLength(1);
  });

  test('under the memory scaler it is room for units of the median size', () => {
    const pool = nodes([sized(1, 1, 0.25)], { memory: 4 * GIB });
    const rule = { maxMemoryRatio: 1, spareMemory: 0, templates };
    expect(plan({ ...rule, headroom: 1 }, pool).add).toHaveLength(0);
    expect(said(plan({ ...rule, headroom: 2 }, pool), 'no-headroom')).toMatch(/1 unit of headroom/);
  });

  test('with no work a number keeps a node warm, and a share does not', () => {
    expect(plan({ ...COUNT, headroom: 2 }, []).add).toHaveLength(1);
    expect(counts(plan({ ...COUNT, headroom: 2 }, nodes([0])))).toEqual(NOTHING);
    expect(plan({ ...COUNT, headroom: '50%' }, nodes([0])).remove).toHaveLength(1);
  });

  test.each([{ memory: 100 * GIB }, { memory: GIB, selector: { gpu: 'yes' } }, { memory: GIB, refusedBy: ['a', 'b'] }])(
    'takes no account of the unplaceable unit %j',
    (unit) => {
      const rule = { maxMemoryRatio: 1, spareMemory: 0, minNodes: 0, headroom: '50%', templates };
      const pending = units(1, unit);
      expect(counts(plan(rule, [], { pending }))).toEqual(NOTHING);
      const full = plan(rule, nodes([sized(1, 1, 1, 1)], { memory: 4 * GIB }), { pending });
      expect(full.add).toHaveLength(1);
      expect(said(full, 'headroom')).toMatch(/2 more units of 1 GiB/);
      const expected = { units: 1, message: 'The load stays as it is' };
      expect(counts(plan({ ...rule, headroom: 0, forecast: true }, [], { pending, expected }))).toEqual(NOTHING);
    },
  );

  test('does not keep units from spreading onto the node that holds it', () => {
    expect(counts(plan({ ...COUNT, headroom: 10 }, nodes([10, 10, 0])))).toEqual({ ...NOTHING, moves: 6 });
  });

  test('is not rented for while a node can’t be read', () => {
    expect(counts(plan({ ...COUNT, headroom: 5 }, nodes([10, null])))).toEqual(NOTHING);
  });
});

describe('keepPaidHour', () => {
  const hourly = (id: string, load: number, createdAt = '10:07') =>
    node(id, load, { billing: 'hour', createdAt: at(createdAt) });
  const at = (time: string) => `2027-01-04T${time}:00Z`;

  test('an idle node stays open until ten minutes before its hour ends, and the surplus lasts meanwhile', () => {
    const when = (time: string) => plan(COUNT, [hourly('n1', 0)], { now: at(time) });
    expect(when('10:56')).toMatchObject({ remove: [], surplus: true });
    expect(said(when('10:40'), 'kept-paid-hour')).toMatch(/n1 is paid for 17m more/);
    expect(['10:57', '11:06', '11:07', '11:57'].map((time) => when(time).remove.length)).toEqual([1, 1, 0, 1]);
  });

  test('work that returns gets the kept node', () => {
    expect(counts(plan(COUNT, [hourly('n1', 0)], { now: at('10:40'), pending: units(3) }))).toEqual(NOTHING);
  });

  test('it goes earlier where passes are rare', () => {
    expect(plan(COUNT, [hourly('n1', 0)], { now: at('10:45'), interval: 1800 }).remove).toEqual(['n1']);
  });

  test('billing by the second does not wait, nor does keepPaidHour: false', () => {
    const now = at('10:20');
    expect(plan(COUNT, [{ ...hourly('n1', 0), billing: 'second' }], { now }).remove).toEqual(['n1']);
    expect(plan({ ...COUNT, keepPaidHour: false }, [hourly('n1', 0)], { now }).remove).toEqual(['n1']);
  });

  test('a node whose hour is ending goes instead, unless it has more to move', () => {
    const rule = { ...COUNT, minNodes: 1 };
    expect(plan(rule, [hourly('n1', 0), hourly('n2', 0, '09:25')], { now: at('10:20') }).remove).toEqual(['n2']);
    expect(plan(rule, [hourly('n1', 0), hourly('n2', 2, '09:25')], { now: at('10:20') }).remove).toEqual([]);
  });
});

describe('a pause', () => {
  test('holds every action back, and says who asked for it', () => {
    const paused = 'ann paused the pool';
    const draining = node('n2', 2, { state: 'draining', leaving: 'surplus' });
    for (const pool of [nodes([15]), nodes([0, 0]), nodes([10, 1]), [node('n1', 10), draining]]) {
      const result = plan(COUNT, pool, { paused });
      expect({ ...counts(result), restore: result.restore }).toEqual({ ...NOTHING, restore: [] });
      expect(result.reasons[0]).toEqual({ code: 'paused', message: `${paused}.` });
    }
  });
});
