import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { eventually } from '../../support/wait.js';
import { run, scratchFolder, startDaemon } from './hosts.js';

let started = 0;

export type Prometheus = Awaited<ReturnType<typeof startPrometheus>>;

interface Options {
  /** A path to serve under, such as `/prom`. */
  prefix?: string;
  login?: { user: string; password: string };
  /** Earlier samples, in the OpenMetrics format. */
  history?: string;
}

/** A real Prometheus on loopback. Five times a second it scrapes the metrics that the test sets. */
export async function startPrometheus({ prefix = '', login, history }: Options = {}) {
  const port = 9090 + started++;
  const folder = scratchFolder(`prometheus-${port}`);
  const url = `http://127.0.0.1:${port}${prefix}`;
  const metrics = new Map<string, number>();
  const exporter = createServer((_, response) => {
    response.setHeader('content-type', 'text/plain; version=0.0.4');
    response.end([...metrics].map(([series, value]) => `${series} ${value}\n`).join(''));
  }).unref();
  await once(exporter.listen(0, '127.0.0.1'), 'listening');
  const write = (name: string, content: unknown) => {
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
    return join(folder, name);
  };
  const targets = [`127.0.0.1:${(exporter.address() as AddressInfo).port}`];
  const config = {
    global: { scrape_interval: '200ms' },
    scrape_configs: [{ job_name: 'test', static_configs: [{ targets }] }],
  };
  const data = join(folder, 'data');
  const command = [
    'prometheus',
    `--config.file=${write('prometheus.yml', config)}`,
    `--storage.tsdb.path=${data}`,
    `--web.listen-address=127.0.0.1:${port}`,
    `--web.external-url=${url}`,
  ];
  const headers: Record<string, string> = {};
  if (login) {
    const hash = await run(
      'perl',
      '-e',
      'print crypt($ARGV[0], $ARGV[1])',
      login.password,
      `$2b$04$${'a'.repeat(21)}e`,
    );
    command.push(`--web.config.file=${write('web.yml', { basic_auth_users: { [login.user]: hash } })}`);
    headers.authorization = `Basic ${btoa(`${login.user}:${login.password}`)}`;
  }
  if (history) {
    const file = write('history.txt', `${history}\n# EOF\n`);
    await run('promtool', 'tsdb', 'create-blocks-from', '--max-block-duration=720h', 'openmetrics', file, data);
  }

  async function valueOf(query: string): Promise<string | undefined> {
    const response = await fetch(`${url}/api/v1/query?${new URLSearchParams({ query })}`, { headers });
    return JSON.parse(await response.text()).data.result[0]?.value[1];
  }
  const launch = () => startDaemon(command, join(folder, 'prometheus.log'), () => valueOf('vector(1)'));
  let daemon = await launch();

  return {
    url,
    /** Sets a series, such as `rps` or `rps{path="/"}`, or ends it. Waits until a query shows that. */
    async set(series: string, value: number | undefined) {
      if (value === undefined) metrics.delete(series);
      else metrics.set(series, value);
      await eventually(`${series} to be ${value}`, async () => {
        const text = await valueOf(series);
        return Object.is(text && Number(text.replace('Inf', 'Infinity')), value);
      });
    },
    stop: () => daemon.stop(),
    /** After `stop`, at the same address and with the same data. */
    async start() {
      daemon = await launch();
    },
  };
}
