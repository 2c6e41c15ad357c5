import { once } from 'node:events';
import { createReadStream, existsSync, readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream';
import { HUB_ADDRESS, run, scratchFolder } from './hosts.js';

/** Content by URL, such as `https://get.k3s.io/`. */
export type Downloads = Record<string, string | Buffer | { file: string }>;

const MIRROR_PORT = 8000;

/** Stands in, on the hub, for Debian's mirror and for the HTTPS hosts that `downloads` names. */
export async function startDownloads(mirror: string, downloads: Downloads) {
  const names = [...new Set(Object.keys(downloads).map((url) => new URL(url).hostname))];
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratchFolder('downloads'), name));
  await run(
    ...['openssl', 'req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'],
    ...['-subj', '/CN=downloads', '-out', cert, '-keyout', key],
    ...['-addext', `subjectAltName=${[`IP:${HUB_ADDRESS}`, ...names.map((name) => `DNS:${name}`)].join()}`],
  );
  /** A client at one of these addresses gets 503 for a URL that matches. */
  const outages = new Map<string, RegExp>();
  const refused: { address: string; url: string }[] = [];

  const serving = (scheme: string, find: (url: string) => Downloads[string] | undefined) => {
    return (request: IncomingMessage, response: ServerResponse) => {
      const [address = '', url] = [request.socket.remoteAddress, `${scheme}://${request.headers.host}${request.url}`];
      if (outages.get(address)?.test(url)) {
        refused.push({ address, url });
        return void response.writeHead(503, { 'content-length': 0 }).end();
      }
      const content = find(url);
      if (content === undefined) response.writeHead(404, { 'content-length': 0 }).end();
      else if (typeof content === 'string' || Buffer.isBuffer(content)) response.end(content);
      else pipeline(createReadStream(content.file), response, () => {});
    };
  };
  const inMirror = (url: string) => {
    const file = join(mirror, basename(decodeURIComponent(url)));
    return existsSync(file) ? { file } : undefined;
  };
  const tls = { cert: readFileSync(cert, 'utf8'), key: readFileSync(key, 'utf8') };
  const outside = serving('https', (url) => downloads[url]);
  const servers = [
    createServer(serving('http', inMirror)).listen(MIRROR_PORT, HUB_ADDRESS),
    createTlsServer(tls, outside).listen(443, HUB_ADDRESS),
  ];
  await Promise.all(servers.map((server) => once(server.unref(), 'listening')));

  return {
    outages,
    refused,
    /** What points a machine at the stand-ins. */
    files: {
      '/etc/apt/sources.list': `deb [trusted=yes] http://${HUB_ADDRESS}:${MIRROR_PORT} ./\n`,
      '/etc/hosts': `127.0.0.1 localhost\n${names.map((name) => `${HUB_ADDRESS} ${name}\n`).join('')}`,
      '/etc/ssl/certs/ca-certificates.crt': tls.cert,
    },
  };
}
