import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { stringify } from 'yaml';
import { ACTIONS, cancelText, outcomeOf, OUTCOMES } from '../../../events/outcome.js';
import { withNames } from '../../../model/plan-names.js';
import { capitalised, formatDuration } from '../../../util/format.js';
import { ApiError, call, type EventDetail, type Polled, type Pool, type ScalerEvent, usePoll } from '../api.js';
import { Action, ask } from '../parts/action.js';
import { Ago, Badge, Card, Choice, Loading, Note, PageHead, Reasons, Stat, Table } from '../parts/basics.js';
import { PlanView } from '../parts/plan-view.js';
import { href } from '../place.js';
import { endingOf, titleOf } from '../words.js';

type ListProps = Polled<ScalerEvent[]> & { withPool?: boolean };

export function EventList({ data: events, error, withPool = true }: ListProps): JSX.Element {
  if (!events) return <Loading error={error} />;
  if (events.length === 0) return <p class="empty">No events.</p>;
  return (
    <ol class="events">
      {events.map((event) => (
        <li key={event.id}>
          <a href={href('events', event.id)}>
            <span class="what">
              <strong>{titleOf(event.action)}</strong>
              {withPool && <span class="muted"> {event.target.value === '*' ? 'all pools' : event.target.value}</span>}
            </span>
            <span class="why clamp muted">{event.error ?? event.reasons[0]?.message}</span>
            <Badge {...endingOf(event)} />
            <Ago time={event.startTime} />
          </a>
        </li>
      ))}
    </ol>
  );
}

const PAGE = 25;

export function EventsPage({ query }: { query: URLSearchParams }): JSX.Element {
  const { pool = '', action = '', state = '', before = '' } = Object.fromEntries(query);
  const filter = { pool, action, state };
  const wanted = Object.entries({ pool, action, before, limit: String(PAGE), outcome: state });
  const search = new URLSearchParams(wanted.filter(([, value]) => value !== ''));
  const { data: events, headers, error } = usePoll<ScalerEvent[]>(`events?${search.toString()}`);
  const pools = usePoll<Pool[]>('pools', 30_000).data?.map((each) => each.pool) ?? [];
  const older = /before=([\w-]+)/.exec(headers?.get('link') ?? '')?.[1];

  const choice = (key: keyof typeof filter, options: [value: string, text: string][]): JSX.Element => (
    <Choice
      label={capitalised(key)}
      value={filter[key]}
      options={Object.fromEntries([['', `Any ${key}`], ...options])}
      to={(value) => href('events', undefined, { ...filter, [key]: value })}
    />
  );
  return (
    <>
      <PageHead title="Events">
        {choice(
          'pool',
          pools.map((name) => [name, name]),
        )}
        {choice('action', Object.entries(ACTIONS))}
        {choice(
          'state',
          OUTCOMES.map((outcome) => [outcome, capitalised(outcome)]),
        )}
      </PageHead>
      <div class="card">
        <EventList data={events} error={error} />
      </div>
      <nav class="actions row" aria-label="Pages">
        {before && (
          <a class="button" href={href('events', undefined, filter)}>
            Newest
          </a>
        )}
        {older && (
          <a class="button" href={href('events', undefined, { ...filter, before: older })}>
            Older
          </a>
        )}
      </nav>
    </>
  );
}

const LIVE_MS = 1000;

export function EventPage({ id }: { id: string }): JSX.Element {
  const path = `events/${encodeURIComponent(id)}`;
  const { data: event, error } = usePoll<EventDetail>(path, LIVE_MS);
  const [tooLate, setTooLate] = useState<string>();
  if (!event) return <Loading error={error} />;
  const { target, startTime, endTime, repeats, plan, nodes, steps, cancelledBy } = event;
  const seconds = ((endTime ? Date.parse(endTime) : Date.now()) - Date.parse(startTime)) / 1000;
  const hasPage = target.type === 'pool' && target.value !== '*';
  const link = <a href={href('pools', target.value)}>{target.value}</a>;
  const cancel = async (): Promise<void> => {
    const body = (
      <p>
        It undoes what it has not finished, and a later pass may start it again.
        {event.action === 'add' && ' Each of its new machines that has not joined yet is destroyed.'}
      </p>
    );
    if (!(await ask({ title: 'Stop this event?', body, verb: 'Stop it' }))) return;
    await call('POST', `${path}/cancel`).catch((refusal: unknown) => {
      if (!(refusal instanceof ApiError && refusal.status === 409)) throw refusal;
      setTooLate(`${capitalised(refusal.message)}.`);
    });
  };
  const asked = cancelText(event);
  return (
    <>
      <PageHead title={titleOf(event.action)} badge={<Badge {...endingOf(event)} />}>
        {event.running && !cancelledBy && !tooLate && (
          <Action kind="danger" run={cancel}>
            Cancel event
          </Action>
        )}
      </PageHead>
      <Note tone="quiet">{tooLate ?? (asked && `${asked}.`)}</Note>
      <Note tone={outcomeOf(event) === 'failed' ? 'bad' : 'quiet'}>{event.error}</Note>
      <dl class="card stats small">
        <Stat label={target.type === 'pool' ? 'Pool' : 'Group'} value={hasPage ? link : target.value} />
        <Stat label="Started" value={new Date(startTime).toLocaleString()}>
          {repeats && (
            <>
              first failed <Ago time={repeats.since} />
            </>
          )}
        </Stat>
        <Stat label={event.running ? 'Running for' : 'Took'} value={formatDuration(Math.max(0, seconds))} />
        <Stat label="By" value={event.owner} />
      </dl>
      <Card title="Why">
        {plan && <PlanView {...withNames(plan, event.names)} />}
        <Reasons reasons={event.reasons} />
      </Card>
      {event.kind === 'rule' && <RuleChange event={event} />}
      {steps.length > 0 && (
        <Card title="Steps">
          <ol class="steps" aria-live="polite">
            {steps.map(({ time, message }, index) => (
              <li key={index}>
                <time dateTime={time}>{new Date(time).toLocaleTimeString(undefined, { hourCycle: 'h23' })}</time>
                <span>{message}</span>
              </li>
            ))}
          </ol>
        </Card>
      )}
      {nodes.length > 0 && (
        <Card title="Machines">
          <Table
            rows={nodes}
            keyOf={(node) => node.id}
            columns={{
              Machine: ({ name }) => <code>{name}</code>,
              IaaS: ({ iaas }) => iaas,
              'Cloud id': ({ cloudId }) => cloudId ?? '–',
              Address: ({ address }) => address ?? '–',
              'Ended as': (node) => (node.error ? `${node.state}: ${node.error}` : node.state),
            }}
          />
        </Card>
      )}
    </>
  );
}

function RuleChange({ event: { previousRule = {}, rule = {} } }: { event: EventDetail }): JSX.Element {
  const text = (value: unknown): string => (value === undefined ? '–' : stringify(value).trim());
  const fields = Object.keys({ ...previousRule, ...rule }).filter((key) => text(previousRule[key]) !== text(rule[key]));
  return (
    <Card title="Changes">
      <Table
        rows={fields}
        keyOf={(field) => field}
        empty="Only user-data changed, which events leave out."
        columns={{
          Field: (field) => <code>{field}</code>,
          Before: (field) => <pre>{text(previousRule[field])}</pre>,
          After: (field) => <pre>{text(rule[field])}</pre>,
        }}
      />
    </Card>
  );
}
