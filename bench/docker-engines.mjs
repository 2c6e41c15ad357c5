// Stand-in Docker engines over mutual TLS, as a child process. It takes its settings as a message, and replies with the ports.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';

const CORES = 8;
const STARTED = new Date(Date.now() - 86_400_000);
const MEMORY_KEYS = `active_anon active_file anon anon_thp file file_dirty file_mapped file_writeback inactive_anon
  inactive_file kernel_stack pgactivate pgdeactivate pgfault pglazyfree pglazyfreed pgmajfault pgrefill pgscan pgsteal
  shmem slab slab_reclaimable slab_unreclaimable sock thp_collapse_alloc thp_fault_alloc unevictable
  workingset_activate workingset_nodereclaim workingset_refault`.split(/\s+/);
const TRAFFIC_KEYS = ['bytes', 'packets', 'errors', 'dropped'].flatMap((key) => [`rx_${key}`, `tx_${key}`]);

const filled = (keys, value) => Object.fromEntries(keys.map((key) => [key, value]));

function cpuStats(ns, share) {
  const own = Math.round(ns * share);
  return {
    cpu_usage: {
      total_usage: own,
      usage_in_kernelmode: Math.round(own / 4),
      usage_in_usermode: Math.round(own * 0.75),
    },
    system_cpu_usage: ns * CORES,
    online_cpus: CORES,
    throttling_data: { periods: 0, throttled_periods: 0, throttled_time: 0 },
  };
}

/** Every field that an engine sends under cgroup v2. */
function stats({ Id, Name }) {
  const io = ['read', 'write'].map((op) => ({ major: 8, minor: 0, op, value: 48_234_496 }));
  const lists = ['serviced', 'queue', 'service_time', 'wait_time', 'merged', 'time'].map(
    (key) => `io_${key}_recursive`,
  );
  return {
    name: Name,
    id: Id,
    read: new Date(),
    preread: '0001-01-01T00:00:00Z',
    pids_stats: { current: 12, limit: 18_700 },
    blkio_stats: { io_service_bytes_recursive: io, ...filled([...lists, 'sectors_recursive'], null) },
    num_procs: 0,
    storage_stats: {},
    cpu_stats: cpuStats((Date.now() - STARTED) * 1e6, 0.2),
    precpu_stats: cpuStats(0, 0),
    memory_stats: {
      usage: 3e8 + Math.round(Math.random() * 1e7),
      stats: filled(MEMORY_KEYS, 20_971_520),
      limit: 2 ** 34,
    },
    networks: { eth0: filled(TRAFFIC_KEYS, 73_400_320) },
  };
}

function container(host, index) {
  return {
    Id: createHash('sha256').update(`${host}/${index}`).digest('hex'),
    Name: `/app-${host}-${index}`,
    Created: STARTED,
    Image: `sha256:${'5e'.repeat(32)}`,
    State: { Status: 'running', Running: true },
    Config: { Image: `app-${index}:1`, Labels: { 'poolscale.movable': 'true' } },
    HostConfig: { NetworkMode: 'default' },
    NetworkSettings: { Ports: {}, Networks: { bridge: {} } },
  };
}

async function startEngine(host, { containers: count, tls, ticks }) {
  const containers = new Map(Array.from({ length: count }, (_, index) => container(host, index)).map((c) => [c.Id, c]));
  const listing = [...containers.values()].map(({ Id, Name }) => ({ Id, Names: [Name], State: 'running' }));
  const info = { ID: `e${host}`, Name: `host-${host}`, MemTotal: 2 ** 34, NCPU: CORES, ServerVersion: '28.0.0' };
  const headers = { 'Content-Type': 'application/json', 'Api-Version': ticks ? '1.41' : '1.48' };
  const phase = Math.random() * 1000;
  const server = createServer({ ...tls, requestCert: true, keepAliveTimeout: 0 }, ({ url }, response) => {
    const send = (body) => response.writeHead(200, headers).end(JSON.stringify(body));
    const [, first, id, verb] = url.split('?')[0].split('/');
    if (first === 'info') send({ ...info, SystemTime: new Date() });
    else if (id === 'json') send(listing);
    else if (verb === 'json') send(containers.get(id));
    else if (!ticks) send(stats(containers.get(id)));
    else setTimeout(() => send(stats(containers.get(id))), 1000 - ((Date.now() + phase) % 1000));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

const [settings] = await once(process, 'message');
process.on('disconnect', () => process.exit());
process.send(await Promise.all(Array.from({ length: settings.hosts }, (_, host) => startEngine(host, settings))));
