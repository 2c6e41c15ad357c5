import type { Redactor } from '../../util/redactor.js';
import { decoded, isSecretName, withoutScheme } from '../../util/secret-parts.js';
import type { Settings } from './schema.js';

/** Has the config's own secrets blanked. Plugins add those of their sections. */
export function addKnownSecrets({ mongodb, http, webhooks, demand }: Settings, redactor: Redactor): void {
  const { url = '' } = mongodb;
  const password = /^[^/]*\/\/[^:/]*:(.*)@/.exec(url)?.[1] ?? '';
  const options = [...url.matchAll(/[?&](?:\w*Password|authMechanismProperties)=([^&]*)/gi)].map(
    ([, value = '']) => value,
  );
  const requests = [...Object.values(webhooks), ...Object.values(demand)];
  const secrets = [
    ...[password, ...options].flatMap((secret) => [secret, decoded(secret)]),
    http?.token,
    ...requests.map((request) => request.url),
    ...requests.flatMap(({ headers }) =>
      Object.entries(headers).flatMap(([name, value]) => (isSecretName(name) ? withoutScheme(value) : [])),
    ),
  ];
  for (const secret of secrets) if (secret) redactor.add(secret);
}
