import { channel } from 'node:diagnostics_channel';
import type { IaasErrorKind } from '../plugin/errors.js';

/** One request to a cloud. Each attempt of a retried call is one. */
export interface IaasRequest {
  /** The IaaS's key in the config. */
  iaas: string;
  /** One of a small fixed set, such as `GET /servers/{id}`, so that it can be a metric's label. */
  action: string;
  outcome: 'ok' | 'aborted' | IaasErrorKind;
  /** The cloud's own, if it refused. */
  code?: string;
  seconds: number;
}

const requests = channel('poolscale:iaas:request');

export function reportRequest(request: IaasRequest): void {
  requests.publish(request);
}

/** Hears the requests of every driver in this process, until the returned function is called. */
export function onRequest(listener: (request: IaasRequest) => void): () => void {
  const hear = (message: unknown): void => listener(message as IaasRequest);
  requests.subscribe(hear);
  return () => void requests.unsubscribe(hear);
}
