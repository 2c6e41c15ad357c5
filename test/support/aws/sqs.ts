import { createHash, randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Fleet } from './fleet.js';
import { action, Refusal } from './protocol.js';

export const QUEUE_PATH = '/123456789012/interruptions';
const VISIBILITY_MS = 30_000;

function queueAt({ account }: Fleet, url: string) {
  if (new URL(url).pathname !== QUEUE_PATH) throw new Refusal('QueueDoesNotExist', 'The queue does not exist.');
  return account.queue;
}

export const SQS_ACTIONS = {
  ReceiveMessage: action(
    {
      QueueUrl: z.url(),
      MaxNumberOfMessages: z.int().min(1).max(10).default(1),
      WaitTimeSeconds: z.int().min(0).max(20).optional(),
    },
    (fleet: Fleet, { QueueUrl, MaxNumberOfMessages }) => {
      const now = fleet.account.now();
      const shown = queueAt(fleet, QueueUrl).filter(({ hiddenUntil = 0 }) => hiddenUntil <= now);
      const Messages = shown.slice(0, MaxNumberOfMessages).map((message) => {
        const { body, receipt } = Object.assign(message, { receipt: randomUUID(), hiddenUntil: now + VISIBILITY_MS });
        const MD5OfBody = createHash('md5').update(body).digest('hex');
        return { MessageId: randomUUID(), ReceiptHandle: receipt, Body: body, MD5OfBody };
      });
      return Messages.length > 0 ? { Messages } : {};
    },
  ),

  DeleteMessage: action({ QueueUrl: z.url(), ReceiptHandle: z.string() }, (fleet: Fleet, input) => {
    const queue = queueAt(fleet, input.QueueUrl);
    const index = queue.findIndex(({ receipt }) => receipt === input.ReceiptHandle);
    if (index < 0) throw new Refusal('ReceiptHandleIsInvalid');
    queue.splice(index, 1);
    return {};
  }),
};
