import { z } from 'zod';
import { LABELS } from '../../provision/docker/container.js';

const SERVICE_LABEL = 'com.docker.swarm.service.id';
const labels = z.record(z.string(), z.string()).nullish();
const mount = z.object({ Type: z.string(), Name: z.string().optional(), Source: z.string(), RW: z.boolean() });
const containers = z.array(z.object({ Names: z.array(z.string()), Labels: labels, Mounts: z.array(mount).nullish() }));
const volumes = z.object({ Volumes: z.array(z.object({ Name: z.string(), Labels: labels })).nullable() });
const services = z.array(
  z.object({ ID: z.string(), Spec: z.object({ Labels: labels, Mode: z.object({ Global: z.unknown().optional() }) }) }),
);

/** A GET of an engine's API. */
export type EngineReader = (path: string) => Promise<unknown>;

const isExempt = (of: z.output<typeof labels>): boolean =>
  [LABELS.disposable, LABELS.daemon].some((key) => of?.[key] === 'true');

/**
 * What one engine holds that would be lost with it, as phrases. It asks the engine itself, because Swarm knows neither
 * plain containers nor the volumes of services that were removed.
 */
export async function localData(engine: EngineReader, manager?: EngineReader): Promise<string[]> {
  const exempt = (manager ? services.parse(await manager('/services')) : [])
    .filter(({ Spec }) => Spec.Mode.Global !== undefined || isExempt(Spec.Labels))
    .map(({ ID }) => ID);
  const all = containers.parse(await engine('/containers/json?all=1'));
  const mounted = new Set(all.flatMap(({ Mounts }) => Mounts ?? []).map(({ Name }) => Name));
  const inUse = all
    .filter(({ Labels }) => !isExempt(Labels) && !exempt.includes(Labels?.[SERVICE_LABEL] ?? ''))
    .flatMap(({ Mounts }) => Mounts ?? [])
    .flatMap(({ Type, Name, Source, RW }) => {
      if (Type === 'volume') return `the volume ${Name ?? Source}`;
      return Type === 'bind' && RW ? `the writable bind mount ${Source}` : [];
    });
  // A volume that has no name is of no use once its container is gone.
  const left = (volumes.parse(await engine('/volumes')).Volumes ?? [])
    .filter(({ Name, Labels }) => !mounted.has(Name) && !/^[0-9a-f]{64}$/.test(Name) && !isExempt(Labels))
    .map(({ Name }) => `the volume ${Name}`);
  return [...new Set([...inUse, ...left])];
}
