import { createHash } from 'node:crypto';
import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join, resolve } from 'node:path';
import type { V1Node } from '@kubernetes/client-node';
import { attempt } from '../../../src/util/errors.js';
import { startCable } from './cable.js';
import { addHost, HUB_ADDRESS, run, scratchFolder } from './hosts.js';
import { type Kubernetes, PORT } from './kubernetes.js';

/** Each node has this one image: busybox, and a `poolscale` that runs what `PROGRAM` mounts. */
export const IMAGE = { repository: 'local.test/tools', tag: '1' };
export const PROGRAM = {
  extraVolumes: [
    { name: 'node', hostPath: { path: process.execPath } },
    { name: 'app', hostPath: { path: resolve('.') } },
  ],
  extraVolumeMounts: [
    { name: 'node', mountPath: '/bin/node', readOnly: true },
    { name: 'app', mountPath: '/app', readOnly: true },
  ],
};

const COMPONENTS = process.env.POOLSCALE_COMPONENTS ?? '';
/** The address of the Service `kubernetes`, which the hub answers for in place of a kube-proxy. */
const API_ADDRESS = '10.96.0.1';

async function packImage() {
  const [folder, root] = [scratchFolder('image'), scratchFolder('image-root')];
  const path = (name: string) => join(folder, name);
  mkdirSync(join(root, 'bin'));
  copyFileSync(join(COMPONENTS, 'docker/bin/busybox'), join(root, 'bin/busybox'));
  for (const applet of ['sh', 'sleep']) symlinkSync('busybox', join(root, 'bin', applet));
  writeFileSync(join(root, 'bin/poolscale'), '#!/bin/sh\nexec node /app/dist/cli/main.js "$@"\n', { mode: 0o755 });
  for (const library of (await run('env', '-u', 'LD_LIBRARY_PATH', 'ldd', process.execPath)).match(/\/\S+/g) ?? [])
    cpSync(library, join(root, library), { dereference: true });
  await run('tar', '-C', root, '-cf', path('layer.tar'), '.');
  const layer = createHash('sha256')
    .update(readFileSync(path('layer.tar')))
    .digest('hex');
  const platform = { architecture: process.arch === 'x64' ? 'amd64' : process.arch, os: 'linux' };
  const configs = {
    // As in the Dockerfile.
    [`${IMAGE.repository}:${IMAGE.tag}`]: {
      Entrypoint: ['poolscale'],
      WorkingDir: '/etc/poolscale',
      Env: ['PATH=/bin', 'POOLSCALE_CONFIG=/etc/poolscale/poolscale.yaml'],
    },
    'local.test/pause:1': { Entrypoint: ['/bin/sleep', '2147483647'] },
  };
  const manifest = Object.entries(configs).map(([name, config], index) => {
    const rootfs = { type: 'layers', diff_ids: [`sha256:${layer}`] };
    writeFileSync(path(`${index}.json`), JSON.stringify({ ...platform, config, rootfs }));
    return { Config: `${index}.json`, RepoTags: [name], Layers: ['layer.tar'] };
  });
  writeFileSync(path('manifest.json'), JSON.stringify(manifest));
  await run('tar', '-C', folder, '-cf', path('image.tar'), ...readdirSync(folder));
  return path('image.tar');
}

/** Gives the function that adds a node with a real kubelet and containerd. Its pods can reach the hub and the API. */
export async function prepareRealNodes(kube: Kubernetes) {
  await run('ip', 'address', 'add', `${API_ADDRESS}/32`, 'dev', 'hub');
  await startCable({ host: '127.0.0.1', port: PORT }, { host: API_ADDRESS, port: 443 });
  const image = await packImage();

  return async (name: string, { pool, providerID }: { pool: string; providerID: string }) => {
    const host = await addHost(name);
    const { folder, address, cgroup } = host;
    const subnet = `10.42.${address.split('.')[3]}.0/24`;
    await run('ip', 'route', 'add', subnet, 'via', address);
    await host.ip(`route add default via ${HUB_ADDRESS}`);
    const isV2 = existsSync('/sys/fs/cgroup/cgroup.controllers');
    for (const controller of isV2 ? [''] : readdirSync('/sys/fs/cgroup'))
      mkdirSync(join('/sys/fs/cgroup', controller, cgroup), { recursive: true });

    copyFileSync(image, join(folder, 'image.tar'));
    const ipam = { type: 'host-local', subnet, routes: [{ dst: '0.0.0.0/0' }] };
    host.write('cni/pods.conf', JSON.stringify({ cniVersion: '1.0.0', name: 'pods', type: 'ptp', ipam }));
    host.write(
      'containerd.toml',
      `version = 2
      root = "${folder}/containerd"
      [plugins."io.containerd.grpc.v1.cri"]
      sandbox_image = "local.test/pause:1"
      restrict_oom_score_adj = true
      disable_apparmor = true
      cni = { bin_dir = "${COMPONENTS}/cni/usr/lib/cni", conf_dir = "${folder}/cni" }`,
    );
    const settings = {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      providerID,
      cgroupRoot: cgroup,
      protectKernelDefaults: true,
      makeIPTablesUtilChains: false,
      failSwapOn: false,
      oomScoreAdj: 0,
      evictionHard: { 'memory.available': '1Mi' },
      imageGCHighThresholdPercent: 100,
      resolvConf: '',
      volumePluginDir: join(folder, 'plugins'),
      podLogsDir: join(folder, 'pods'),
      nodeStatusUpdateFrequency: '1s',
      enableServer: false,
    };
    const kubeconfig = readFileSync(kube.admin, 'utf8').replace(`127.0.0.1:${PORT}`, API_ADDRESS);
    const flags = [
      `--config=${host.write('kubelet.json', JSON.stringify(settings))}`,
      `--kubeconfig=${host.write('kubeconfig', kubeconfig)}`,
      ...[`--root-dir=${folder}/kubelet`, `--node-ip=${address}`, `--node-labels=pool=${pool}`],
    ];
    const program = [resolve('test/real/support/node.sh'), folder, join(COMPONENTS, 'kubernetes/env/bin/kubelet')];
    await host.start('kubelet', ['bash', ...program, ...flags], async () => {
      const { spec, status } = await kube.call<V1Node>({ path: `/api/v1/nodes/${name}` });
      return !spec?.taints && status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
    });
    return host;
  };
}

/** The value of a variable in each process that has it, as the kernel tells and whatever the API says. */
export function processesWith(variable: string) {
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  const entries = pids.flatMap((pid) => attempt(() => readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0')) ?? []);
  return [
    ...new Set(entries.filter((entry) => entry.startsWith(`${variable}=`)).map((entry) => entry.split('=')[1])),
  ].sort();
}
