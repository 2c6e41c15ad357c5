import { MongoClient } from 'mongodb';
import { MongoMemoryServer } from 'mongodb-memory-server-core';
import { lazy } from '../../src/util/collections.js';

export type Mongo = Awaited<ReturnType<typeof startMongo>>;

let made = 0;

function startServer() {
  const args = ['--setParameter', 'diagnosticDataCollectionEnabled=false', '--wiredTigerCacheSizeGB', '0.5'];
  return MongoMemoryServer.create({ instance: { launchTimeout: 60_000, args } });
}

const sharedServer = lazy(startServer);

/** A real mongod on loopback, which this worker's test files share. Each `database()` is a new, empty one. */
export async function startMongo({ own = false } = {}) {
  const server = await (own ? startServer() : sharedServer());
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
      if (own) await server.stop();
      else await Promise.all(names.map((name) => client.db(name).dropDatabase()));
      await client.close();
    },
  };
}
