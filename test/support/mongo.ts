import { MongoClient } from 'mongodb';
import { MongoMemoryServer } from 'mongodb-memory-server-core';

export type Mongo = Awaited<ReturnType<typeof startMongo>>;

let made = 0;

/** A real mongod on loopback, for a test that stops it. */
export async function startOwnMongo() {
  const args = ['--setParameter', 'diagnosticDataCollectionEnabled=false', '--wiredTigerCacheSizeGB', '0.5'];
  const server = await MongoMemoryServer.create({ instance: { launchTimeout: 60_000, args } });
  return connectTo(server, () => server.stop());
}

let shared: Promise<MongoMemoryServer> | undefined;

/** The mongod that this worker's test files share. */
export async function startMongo() {
  shared ??= startOwnMongo().then(({ server }) => server);
  return connectTo(await shared);
}

/** Each `database()` is a new, empty one. */
async function connectTo(server: MongoMemoryServer, stopServer?: () => Promise<unknown>) {
  const client = await MongoClient.connect(server.getUri());
  const names: string[] = [];
  return {
    server,
    database() {
      const name = `test${++made}`;
      names.push(name);
      return { url: server.getUri(name), db: client.db(name) };
    },
    async stop() {
      if (!stopServer) await Promise.all(names.map((name) => client.db(name).dropDatabase()));
      await client.close();
      await stopServer?.();
    },
  };
}
