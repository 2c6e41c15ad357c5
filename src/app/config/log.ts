import { type DestinationStream, type Logger, pino } from 'pino';
import { z } from 'zod';
import { printable } from '../../util/format.js';
import type { Redactor } from '../../util/redactor.js';

export const logSchema = z.strictObject({
  level: z.enum(['debug', 'info', 'warn', 'error', 'silent']).default('info'),
  format: z.enum(['auto', 'json', 'pretty']).default('auto'),
});

/** Logs to standard error: JSON lines, or readable ones on a terminal. */
export async function createLogger({ level, format }: z.output<typeof logSchema>, redactor: Redactor): Promise<Logger> {
  const pretty = format === 'pretty' || (format === 'auto' && process.stderr.isTTY);
  const render = pretty ? await readableFormat() : (record: object): string => `${JSON.stringify(record)}\n`;
  const destination: DestinationStream = {
    write: (line) => process.stderr.write(render(redactor.redactAll(JSON.parse(line) as object))),
  };
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino({ level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters }, destination);
}

async function readableFormat(): Promise<(record: object) => string> {
  const { prettyFactory } = await import('pino-pretty');
  return prettyFactory({
    colorize: process.stderr.isTTY && !process.env.NO_COLOR,
    translateTime: 'SYS:HH:MM:ss',
    ignore: 'pool,event,machine',
    singleLine: true,
    messageFormat: ({ pool, msg }) => printable(`${typeof pool === 'string' ? `${pool}: ` : ''}${String(msg)}`),
  });
}
