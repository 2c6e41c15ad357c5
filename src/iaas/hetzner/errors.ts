import type { HttpReply } from 'hcloud-js';
import { CodedError, type IaasErrorKind } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';
import { type Action, errorReply } from './replies.js';

/** By code, because one status covers several kinds. */
const CODES: Record<'retry' | 'capacity' | 'quota', string[]> = {
  retry: [
    'rate_limit_exceeded',
    'conflict',
    'locked',
    'unavailable',
    'maintenance',
    'server_error',
    'bad_gateway',
    'timeout',
    'service_error',
  ],
  capacity: ['resource_unavailable', 'placement_error', 'invalid_server_type'],
  quota: ['resource_limit_exceeded', 'no_subnet_available'],
};
/** The allowance refills by one request a second. `RateLimit-Reset` tells when it is full, which can take an hour. */
const THROTTLED_WAIT_MS = 2000;
const MAINTENANCE_WAIT_MS = 15_000;

function kindOfCode(code: string): IaasErrorKind | undefined {
  return (Object.keys(CODES) as (keyof typeof CODES)[]).find((kind) => CODES[kind].includes(code));
}

function waitAskedFor(code: string, { status, headers }: HttpReply): number | undefined {
  const seconds = Number(headers['retry-after']);
  if (seconds > 0) return seconds * 1000;
  if (status === 429) return THROTTLED_WAIT_MS;
  return code === 'maintenance' ? MAINTENANCE_WAIT_MS : undefined;
}

export interface SettingNames {
  token: string;
  endpoint: string;
}

function advice(code: string, status: number, settings: SettingNames): string {
  if (code === 'token_readonly') return `; set ${settings.token} to a token with Read & Write permission`;
  if (status === 401) return `; set ${settings.token} to a valid API token of the project`;
  if (code === 'resource_limit_exceeded') return '; ask Hetzner for a higher limit';
  if (code === 'protected') return '; turn its delete protection off first';
  const wrongPlace = status === 404 || status < 400;
  return wrongPlace ? `; check that ${settings.endpoint} is the API's base URL, with its /v1` : '';
}

export function errorOfReply(request: string, reply: HttpReply, settings: SettingNames, token: string): CodedError {
  const { status } = reply;
  const error = errorReply.safeParse(reply.data).data?.error;
  const code = error?.code ?? `HTTP ${status}`;
  const details = [
    error?.message,
    ...(error?.details.fields ?? []).map(({ name, messages }) => `${name} ${messages.join(', ')}`.trim()),
    ...(error?.details.limits ?? []).map(({ name }) => `limit ${name}`),
  ].filter(Boolean);
  const said = details.length > 0 ? `${code} (${details.join('; ')})` : code;
  // A proxy's complaint may quote the request's headers.
  const shown = truncate(said.replaceAll(token, '[secret]'), 400);
  const kind = kindOfCode(code) ?? (status >= 500 || status === 429 || status === 408 ? 'retry' : 'fatal');
  const message = `Hetzner refused ${request}: ${shown}${advice(code, status, settings)}`;
  return new CodedError(code, kind, message, waitAskedFor(code, reply));
}

export function errorOfAction({ command, error }: Action): CodedError {
  const { code, message } = error ?? { code: 'action_failed', message: 'no reason given' };
  const text = `Hetzner's action ${command} failed: ${code} (${truncate(message, 400)})`;
  return new CodedError(code, kindOfCode(code) ?? 'fatal', text);
}
