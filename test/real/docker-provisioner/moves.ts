import { expect, test } from 'vitest';
import { eventually } from '../../support/wait.js';
import { run } from '../support/hosts.js';
import { REGISTRY } from '../support/registry.js';
import {
  a,
  acting,
  b,
  enrolOverSsh,
  expectOnlyOn,
  GATED,
  image,
  MOVABLE,
  moveOf,
  open,
  readNodes,
  registry,
  runOnA,
  ssh,
} from './fixture.js';

export function moveTests() {
  test('a container keeps its config, tag, port and networks on an engine that was empty', async () => {
    expect(await b.api.listImages()).toEqual([]);
    await a.docker('network', 'create', '--label', 'tier=front', '--subnet', '10.90.0.0/24', 'front');
    await a.docker('network', 'create', '--internal', '--subnet', '10.91.0.0/24', 'back');
    await b.docker('network', 'create', '--subnet', '10.91.0.0/24', 'same-subnet');
    const options = '--init --restart unless-stopped -m 64m --cpus 0.5 -e MODE=live -p 8080:80 --network front';
    const id = await a.docker(
      ...['run', '--detach', '--name', 'shop', '--network-alias', 'www', ...MOVABLE, ...options.split(' ')],
      ...[image, 'httpd', '-f', '-h', '/etc'],
    );
    await a.docker('network', 'connect', '--alias', 'api', 'back', 'shop');
    const original = await a.inspect('shop');

    await open().move!(moveOf(id), acting());

    await expectOnlyOn(b);
    const copy = await b.inspect('shop');
    const shortId = copy.Id.slice(0, 12);
    const Labels = { ...original.Config.Labels, 'poolscale.moved-from': id, 'poolscale.deployed-at': original.Created };
    expect(copy.Config).toEqual({ ...original.Config, Hostname: shortId, Labels });
    expect(copy.HostConfig).toEqual(original.HostConfig);
    expect((await b.api.getImage(image).inspect()).Id).toBe(original.Image);
    expect(copy.NetworkSettings.Networks).toMatchObject({
      front: { Aliases: ['www', shortId], Gateway: '10.90.0.1' },
      back: { Aliases: ['api', shortId] },
    });
    expect(await b.api.getNetwork('front').inspect()).toMatchObject({ Labels: { tier: 'front' } });
    expect(await b.api.getNetwork('back').inspect()).toMatchObject({ Internal: true });
    expect(await (await fetch(`http://${b.host.address}:8080/hostname`)).text()).toBe(`${shortId}\n`);
  });

  test('an old release that a Compose deploy leaves on another host is named until it is removed', async () => {
    const provisioner = open();
    const deploy = (release: string) => {
      const shop = { image, network_mode: 'none', labels: ['poolscale.movable=true'], environment: { release } };
      const file = a.host.write('site/compose.yml', JSON.stringify({ services: { shop } }));
      return run(
        'env',
        `DOCKER_HOST=${a.socket}`,
        `DOCKER_CONFIG=${a.host.folder}/client`,
        'docker-compose',
        '--file',
        file,
        'up',
        '--detach',
      );
    };
    const notices = async () => {
      const view = await provisioner.observe({
        machines: [a.machine, b.machine],
        fresh: true,
        signal: acting().signal,
      });
      return (await view.read('web')).notices ?? [];
    };
    await deploy('1');
    await provisioner.move!(moveOf((await a.inspect('site-shop-1')).Id), acting());
    await deploy('1');
    expect(await notices()).toEqual([]);

    await deploy('2');
    const message = expect.stringMatching(/^site\/shop has a new release on web-a.*: site-shop-1 on web-b; remove it/);
    expect(await notices()).toEqual([{ code: 'old-release', message }]);

    await b.docker('rm', '--force', 'site-shop-1');
    expect(await notices()).toEqual([]);
  });

  test('the original runs until the copy is healthy, and the two count as one unit, move after move', async () => {
    const provisioner = open();
    let id = await runOnA('shop', ...GATED);
    for (const [from, to] of [[a, b] as const, [b, a] as const]) {
      const moving = provisioner.move!(moveOf(id, from, to), acting());
      await eventually('three failed probes', async () => (await to.inspect('shop')).State.Health!.Log.length >= 3);

      expect(await from.running()).toEqual(['shop']);
      const nodes = await readNodes(provisioner, [from.machine, to.machine]);
      expect(nodes).toMatchObject([{ units: [{ id }] }, { units: [], keep: expect.stringContaining('copy of shop') }]);
      const [alone] = await readNodes(provisioner, undefined, { only: [to.machine.key] });
      expect(alone?.units).toHaveLength(1);

      await to.docker('exec', 'shop', 'touch', '/ready');
      await moving;
      await expectOnlyOn(to);
      id = (await to.inspect('shop')).Id;
    }
  });

  test.each([
    ['the registry', 'moved', () => Promise.resolve(), 'old'],
    ['the source', 'source', (name: string) => a.pull(name, registry), undefined],
    ['the target', 'target', (name: string) => b.pull(name, registry), 'new'],
  ])('the copy runs the same image though its tag has moved on in %s', async (_, repository, deploy, tagOnTarget) => {
    const name = await registry.push(repository, 'latest', `${repository}-old`);
    await a.pull(name, registry);
    const id = await a.docker('run', '--detach', '--name', 'shop', '--network', 'none', ...MOVABLE, name);
    const original = await a.inspect('shop');
    await registry.push(repository, 'latest', `${repository}-new`);
    await deploy(name);

    await open().move!(moveOf(id), acting());

    const copy = await b.inspect('shop');
    expect(copy.Image).toBe(original.Image);
    expect(copy.Config.Image.split('@')[0]).toBe(name);
    const tagged = await b.api
      .getImage(name)
      .inspect()
      .catch(() => undefined);
    expect(tagged?.Config.Env.at(-1)).toBe(tagOnTarget && `VERSION=${repository}-${tagOnTarget}`);
    await open().move!(moveOf(copy.Id, b, a), acting());
    expect((await a.inspect('shop')).Image).toBe(original.Image);
  });

  test('an image that the target may not pull is streamed to it, and keeps its tag', async () => {
    const name = await registry.push('private', 'secret');
    await a.pull(name, registry);
    const id = await a.docker('run', '--detach', '--name', 'shop', '--network', 'none', ...MOVABLE, name);
    const { Image } = await a.inspect('shop');

    await open({ registries: {} }).move!(moveOf(id), acting());

    await expectOnlyOn(b);
    expect(await b.inspect('shop')).toMatchObject({ Image, Config: { Image: name } });
  });

  test('an image from no registry is streamed between the engines, over SSH too', async () => {
    const [from, to] = await Promise.all([enrolOverSsh(a), enrolOverSsh(b)]);
    try {
      const imageId = await a.docker('import', registry.archive, 'built-here:1');
      const id = await a.docker('run', '-d', '--init', '--name', 'shop', ...MOVABLE, 'built-here:1', 'sleep', '3600');

      await open({ ssh }).move!(moveOf(id, from, to), acting());

      await expectOnlyOn(b);
      expect(await b.inspect('shop')).toMatchObject({ Image: imageId, Config: { Image: 'built-here:1' } });
    } finally {
      await Promise.all([from.stop(), to.stop()]);
    }
  });

  test('a drain moves --rm and disposable containers, makes a shared network once, and is safe to repeat', async () => {
    await a.docker('network', 'create', 'shared');
    const ids = [
      await runOnA('one', '--network', 'shared'),
      await runOnA('two', '--network', 'shared', '--rm'),
      await runOnA('three', '--network', 'shared', '--hostname', 'chosen'),
      await runOnA('cache', '--volume', '/data', '--label', 'poolscale.disposable=true'),
    ];
    const moves = ids.map((id) => moveOf(id));

    await open().drain(moves[0]!.from, moves, acting());
    await open().drain(moves[0]!.from, moves, acting());

    expect(await b.running()).toEqual(['cache', 'one', 'three', 'two']);
    await eventually('the source to be empty', async () => (await a.containers()).length === 0);
    expect(await b.api.listNetworks({ filters: { name: ['shared'] } })).toHaveLength(1);
    expect((await b.inspect('three')).Config.Hostname).toBe('chosen');
    expect((await readNodes(open()))[1]?.units?.map(({ app }) => app)).toEqual(Array(4).fill(`${REGISTRY}/shop`));
  });
}
