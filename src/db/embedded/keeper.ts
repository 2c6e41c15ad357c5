/**
 * A small process that runs mongod for as long as any command holds a connection to it. The kernel closes a killed
 * command's connection, so mongod is never left running. It answers each connection with one line, `ready` or an error.
 */
import { rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import pLimit from 'p-limit';
import { messageOf } from '../../util/errors.js';
import { prepareLayout } from './folders.js';
import { startMongod, stopMongod } from './mongod.js';

const WATCH_MS = 3000;

const [binary = '', dataDir = ''] = process.argv.slice(2);
const layout = prepareLayout(dataDir);
const users = new Set<Socket>();
const inTurn = pLimit(1);

async function welcome(user: Socket): Promise<void> {
  try {
    await startMongod(binary, layout);
    user.write('ready\n');
  } catch (error) {
    user.end(`${messageOf(error).replaceAll('\n', ' ')}\n`);
  }
}

async function stopIfUnused(): Promise<void> {
  if (users.size === 0) await stopMongod(layout);
  if (users.size > 0) return;
  server.close();
  process.exit(0);
}

// Half-open, so that the last user can say that it is done and still wait for the data to be closed.
const server = createServer({ allowHalfOpen: true }, (user) => {
  const leave = (): void => {
    if (users.delete(user)) void inTurn(stopIfUnused).finally(() => user.destroy());
  };
  users.add(user);
  user.on('end', leave).on('close', leave).on('error', leave).resume();
  void inTurn(() => welcome(user));
});

// The command that started this process holds the start lock and found nothing listening here.
rmSync(layout.keeperSocket, { force: true });
server.listen(layout.keeperSocket);
process.umask(0o077);

/** A user that is hung up on dials again, and is then told why mongod does not start. */
function hangUp(): void {
  for (const user of users) user.end();
}

// Restarts a mongod that died, and gives up if the command that started this process never came.
setInterval(() => {
  if (inTurn.activeCount > 0) return;
  void inTurn(() => (users.size > 0 ? startMongod(binary, layout).catch(hangUp) : stopIfUnused()));
}, WATCH_MS);
