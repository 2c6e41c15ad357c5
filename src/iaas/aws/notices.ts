import { setMaxListeners } from 'node:events';
import { z } from 'zod';
import { hasCode } from '../../plugin/errors.js';
import { attempt } from '../../util/errors.js';
import { inChunks } from '../api.js';
import type { IaasDriver, Notice } from '../driver.js';
import { type Api, DENIED, UNSERVED } from './api.js';
import { filter } from './instances.js';

const WARNING_MS = 120_000;
const MOST_FILTER_VALUES = 200;
/** Scheduled events are announced days ahead. */
const EVENTS_GAP_MS = 300_000;
const DENIED_GAP_MS = 3600_000;
const MOST_BATCHES = 50;
/** When EC2 takes the capacity back, a request says "terminated" while its instance has two minutes left. */
const TAKEN_BACK = /^(marked-for-|instance-(terminated|stopped)-(?!by-user))/;
const ENDING_EVENTS = ['instance-retirement', 'instance-stop'];
const INTERRUPTED = 'is a spot instance that EC2 is taking back';

const time = z.string().transform((text) => new Date(text));
const queued = z.object({
  'detail-type': z.string(),
  time: time.pipe(z.date()),
  resources: z.array(z.string()).default([]),
  detail: z.object({ 'instance-id': z.string().optional(), eventTypeCode: z.string().optional() }),
});

type ReadNotices = NonNullable<IaasDriver['readNotices']>;

/** Polls EC2, and reads the queue if there is one. Each is best effort, so a failure of one does not stop the others. */
export function noticeReader(api: Api): ReadNotices {
  const { interruptionQueue: QueueUrl } = api.settings;

  const spotRequests: ReadNotices = async (ids, take, signal) => {
    for (const some of inChunks(ids, MOST_FILTER_VALUES)) {
      const input = { Filters: [filter('instance-id', ...some)] };
      const requests = await api.all('ec2:DescribeSpotInstanceRequests', input, signal);
      await take(
        requests.flatMap(({ InstanceId: id, Status: { Code = '', UpdateTime = api.clock.now() } }) =>
          id && TAKEN_BACK.test(Code) ? { id, because: INTERRUPTED, endsAt: new Date(+UpdateTime + WARNING_MS) } : [],
        ),
      );
    }
  };

  const scheduledEvents: ReadNotices = async (_, take, signal) => {
    const statuses = await api.all(
      'ec2:DescribeInstanceStatus',
      { Filters: [filter('event.code', ...ENDING_EVENTS)] },
      signal,
    );
    await take(
      statuses.flatMap(({ InstanceId: id, Events }) =>
        Events.filter(
          ({ Code = '', Description = '' }) =>
            ENDING_EVENTS.includes(Code) && !/^\[(Completed|Canceled)\]/.test(Description),
        ).map(({ Code, NotBefore }) => ({
          id,
          because: `has the scheduled event ${Code}`,
          // EC2 may act hours after that time, and a notice that is overdue is taken for false.
          endsAt: Number(NotBefore) > api.clock.now() ? NotBefore : undefined,
        })),
      ),
    );
  };

  /** A message is deleted only once its notice is in the ledger. */
  const queue: ReadNotices = async (_, take, signal) => {
    for (let batch = 0; QueueUrl && batch < MOST_BATCHES; batch++) {
      // Without a wait SQS asks only some of its servers.
      const input = { QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 1 };
      const { Messages } = await api.retrying('sqs:ReceiveMessage', input, signal);
      if (Messages.length === 0) return;
      await take(Messages.flatMap(({ Body }) => noticesIn(Body)));
      await Promise.all(
        Messages.map(({ ReceiptHandle }) => api.retrying('sqs:DeleteMessage', { QueueUrl, ReceiptHandle }, signal)),
      );
    }
  };

  /** A policy may well forbid a poll, which is then tried, and reported, only now and then. */
  const paced = (read: ReadNotices, gapMs: number): ReadNotices => {
    let last = { at: 0, gapMs };
    return async (...request) => {
      if (Math.abs(api.clock.now() - last.at) < last.gapMs) return;
      last = { at: api.clock.now(), gapMs };
      await read(...request).catch((error: unknown) => {
        if (hasCode(error, DENIED) || hasCode(error, UNSERVED)) last.gapMs = DENIED_GAP_MS;
        throw error;
      });
    };
  };

  const sources = [paced(spotRequests, 0), paced(scheduledEvents, EVENTS_GAP_MS), queue];
  return async (ids, take, signal) => {
    // A batch of messages is deleted all at once.
    setMaxListeners(0, signal);
    const results = await Promise.allSettled(sources.map((read) => read(ids, take, signal)));
    const failure = results.find((result) => result.status === 'rejected');
    if (failure) throw failure.reason;
  };
}

function noticesIn(body: string): Notice[] {
  const { data: event } = queued.safeParse(attempt((): unknown => JSON.parse(body)));
  const id = event?.detail['instance-id'] ?? '';
  switch (event?.['detail-type']) {
    case 'EC2 Spot Instance Interruption Warning':
      return [{ id, because: INTERRUPTED, endsAt: new Date(+event.time + WARNING_MS) }];
    case 'EC2 Instance Rebalance Recommendation':
      return [{ id, because: 'is a spot instance that EC2 is likely to take back' }];
    case 'AWS Health Event':
      if (!/^AWS_EC2_.*(RETIREMENT|STOP)_SCHEDULED$/.test(event.detail.eventTypeCode ?? '')) return [];
      return event.resources.map((resource) => ({
        id: resource.replace(/.*\//, ''),
        because: 'is to be retired by EC2',
      }));
    default:
      return [];
  }
}
