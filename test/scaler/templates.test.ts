import { describe, expect, test } from 'vitest';
import { IaasError } from '../../src/plugin/errors.js';
import { readStatus } from '../../src/scaler/status.js';
import { intercept, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();
const SMALL = { iaas: 'sim', type: 'small' };

const rentedFrom = async (world: World) => (await world.machines()).map(({ template }) => template);

describe('a refusal rules out no other template', () => {
  test.each([
    ['a spot shortage', [{ ...SMALL, spot: true }, SMALL], 'capacity'],
    ['user-data that the cloud refuses', [{ ...SMALL, labels: { bad: 'yes' } }, SMALL], 'fatal'],
  ] as const)('after %s', async (_, templates, kind) => {
    const world = await newWorld({ rule: { templates } });
    intercept(world.cloud, 'create', (proceed, { template }) =>
      template.spot || template.labels ? Promise.reject(new IaasError(kind, 'refused')) : proceed(),
    );
    expect((await world.pass()).errors).toEqual([]);
    world.cluster.setLoad('web', 8);
    expect((await world.pass()).codes).toContain('backing-off');
    expect(await rentedFrom(world)).toEqual([1, 1]);
  });

  test("that can't be described", async () => {
    const world = await newWorld({ rule: { templates: [{ ...SMALL, network: 'missing' }, SMALL] } });
    intercept(world.cloud, 'describe', (proceed, { network }) =>
      network ? Promise.reject(new IaasError('fatal', 'there is no such network')) : proceed(),
    );
    expect((await world.pass()).errors).toEqual(['templates[0]: there is no such network']);
    expect(await rentedFrom(world)).toEqual([1]);
  });
});

describe('an edit of a template', () => {
  const priced = { ...SMALL, name: 'workers', image: 'debian-12', pricePerHour: 2 };

  async function costAfter(before: object, after: object) {
    const world = await newWorld({ rule: { templates: [before] } });
    await world.withNodes(2);
    await world.setRule({ templates: [{ ...SMALL, zone: 'b', pricePerHour: 9 }, after] });
    expect((await world.pass()).actions).toEqual([]);
    return (await readStatus((await world.instance()).app))[0].costPerHour;
  }

  test.each(['workers', undefined])('with the name %s and a new image leaves its machines with it', async (name) => {
    const template = { ...priced, name, zone: 'a' };
    expect(await costAfter(template, { ...template, image: 'debian-13', pricePerHour: 3 })).toEqual({ EUR: 3 });
  });

  test("that rents another type does not give its machines that type's price", async () => {
    expect(await costAfter({ ...SMALL, name: 'workers' }, { ...priced, type: 'large' })).toEqual({ EUR: 0.006 });
  });
});

test.each([{ first: 'a' }, true, 7, ''])('a template may have the name %j, as a key of its own', async (name) => {
  const world = await newWorld({ rule: { templates: [{ iaas: 'sim', type: 'small', name }] } });
  const names: unknown[] = [];
  intercept(world.cloud, 'create', (proceed, { template }) => (names.push(template.name), proceed()));
  expect([(await world.pass()).errors, names]).toEqual([[], [name]]);
});
