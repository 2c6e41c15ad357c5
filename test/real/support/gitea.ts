import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, scratchFolder, startDaemon } from './hosts.js';

const URL = 'http://127.0.0.1:3000';
const CONFIG = `RUN_USER = nobody
[server]
HTTP_ADDR = 127.0.0.1
DISABLE_SSH = true
OFFLINE_MODE = true
[api]
MAX_RESPONSE_ITEMS = 2
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
`;

export type Gitea = Awaited<ReturnType<typeof startGitea>>;

/** A real Gitea on loopback, with the administrator `ci` and pages of two items. */
export async function startGitea() {
  // Gitea does not run as root, and nobody else can reach the components or the scratch folder. /run is the test's own.
  const home = '/run/gitea';
  const program = join(home, 'gitea');
  mkdirSync(home);
  writeFileSync(program, '');
  writeFileSync(join(home, 'app.ini'), CONFIG);
  await run('chown', '-R', 'nobody', home);
  await run('mount', '--bind', join(process.env.POOLSCALE_COMPONENTS ?? '', 'gitea/bin/gitea'), program);
  const asNobody = ['--reuid', 'nobody', 'env', '-i', '-C', home, `HOME=${home}`, 'USER=nobody', 'PATH=/usr/bin:/bin'];
  const gitea = [...asNobody, program, '-w', home, '-c', join(home, 'app.ini')];
  const isUp = async () => (await fetch(`${URL}/api/healthz`)).ok;
  const daemon = await startDaemon(['setpriv', ...gitea, 'web'], join(scratchFolder('gitea'), 'gitea.log'), isUp);
  const user = '--admin --username ci --random-password --email ci@example.com --must-change-password=false';
  const made = await run(
    'setpriv',
    ...gitea,
    'admin',
    'user',
    'create',
    ...user.split(' '),
    '--access-token',
    '--access-token-scopes',
    'all',
  );
  const token = /\b[0-9a-f]{40}\b/.exec(made)?.[0] ?? '';

  async function post(path: string, body: object, headers: object = { authorization: `token ${token}` }) {
    const options = { method: 'POST', body: JSON.stringify(body) };
    const response = await fetch(`${URL}/api/${path}`, {
      ...options,
      headers: { 'content-type': 'application/json', ...headers },
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${path} gave ${response.status}: ${text}`);
    return JSON.parse(text);
  }

  return {
    url: URL,
    token,
    stop: daemon.stop,
    /** Makes the repository `ci/NAME`, and pushes a workflow with these jobs. */
    async push(name: string, jobs: Record<string, object>) {
      await post('v1/user/repos', { name, auto_init: true });
      const whole = Object.entries(jobs).map(([id, job]) => [id, { ...job, steps: [{ run: 'true' }] }]);
      const content = btoa(JSON.stringify({ on: 'push', jobs: Object.fromEntries(whole) }));
      await post(`v1/repos/ci/${name}/contents/.gitea/workflows/test.yaml`, { content });
    },
    /** Registers a runner, which the test plays through the runners' own protocol. */
    async addRunner(name: string, labels: string[]) {
      const service = 'actions/runner.v1.RunnerService';
      const { token } = await post('v1/admin/actions/runners/registration-token', {});
      const { runner } = await post(`${service}/Register`, { name, token, labels }, {});
      const headers = { 'x-runner-uuid': runner.uuid, 'x-runner-token': runner.token };
      return {
        /** The id of the task that it gets, if any. Rejects once the runner has been removed. */
        take: async (): Promise<string | undefined> => (await post(`${service}/FetchTask`, {}, headers)).task?.id,
        finish: (id: string) => post(`${service}/UpdateTask`, { state: { id, result: 'RESULT_SUCCESS' } }, headers),
      };
    },
  };
}
