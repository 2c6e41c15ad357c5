import { setTimeout } from 'node:timers/promises';

/** The flags of a Swarm service that takes a while to start, and then answers on port 80 of its host. */
export const SHOP = [
  `--entrypoint=sh -c 'trap exit TERM; sleep 2; echo hello >/index.html; httpd -p 80 -h /; touch /up; sleep 3600 & wait'`,
  '--network=host',
  '--health-cmd=test -e /up',
  '--health-interval=500ms',
  '--health-start-period=1m',
];

/** Sends requests for as long as `work` takes. Like a load balancer, each tries the hosts in turn. */
export async function requestsDuring(addresses: () => string[], work: () => Promise<unknown>) {
  const answers = async () => {
    for (const address of addresses()) {
      const page = fetch(`http://${address}/`, { signal: AbortSignal.timeout(5000) }).then((reply) => reply.text());
      if ((await page.catch(() => '')) === 'hello\n') return true;
    }
    return false;
  };
  const requests = { answered: 0, lost: 0 };
  let working = true;
  const ended = work().finally(() => (working = false));
  ended.catch(() => undefined);
  for (; working; await setTimeout(20)) requests[(await answers()) ? 'answered' : 'lost']++;
  await ended;
  return requests;
}
