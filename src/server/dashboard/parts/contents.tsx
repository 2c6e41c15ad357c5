import type { JSX } from 'preact';
import { listSome, plural } from '../../../util/format.js';
import type { PoolDetail } from '../api.js';
import { href } from '../place.js';
import { cores, money, NODE_TONES, size } from '../words.js';
import { Ago, Badge, Card, Meter, Prose, Table } from './basics.js';
import { Pager, type Paging, Search } from './paging.js';

type NodeRow = PoolDetail['nodeList'][number];
type Signal = PoolDetail['serviceList'][number]['signals'][number];

/** Leads to why it is here, and when it will go. */
export function ExplainLink({ pool, id, name = id }: { pool: string; id: string; name?: string }): JSX.Element {
  return <a href={href('explain', id, { pool })}>{name}</a>;
}

export function Services({ pool: { pool, serviceList } }: { pool: PoolDetail }): JSX.Element | null {
  if (serviceList.length === 0) return null;
  return (
    <Card title="Services">
      <Table
        rows={serviceList}
        keyOf={({ name }) => name}
        columns={{
          Service: ({ name }) => <ExplainLink pool={pool} id={name} />,
          Replicas: ({ replicas, placed, minReplicas, maxReplicas }) => (
            <span class="amount">
              {replicas ?? 'unknown'}
              {replicas !== undefined && placed !== replicas && `, ${placed} placed`}
              <small>{`${minReplicas} to ${maxReplicas}`}</small>
            </span>
          ),
          Signals: ({ signals }) => (
            <ul>
              {signals.map((signal) => (
                <SignalItem key={signal.name} {...signal} />
              ))}
            </ul>
          ),
          Why: ({ next }) => (
            <span>
              <Prose text={next?.message} />
            </span>
          ),
        }}
      />
    </Card>
  );
}

function SignalItem({ name, value, target }: Signal): JSX.Element {
  const text = (amount: number | string): string =>
    typeof amount === 'string' ? amount : name === 'memory' ? size(amount) : cores(amount);
  return (
    <li>
      {name} {value === null ? <span class="ink warn">unknown</span> : text(value)}
      <small>{text(target)} a replica</small>
    </li>
  );
}

export function WaitingUnits({ pool: { pool, waitingGroups, load } }: { pool: PoolDetail }): JSX.Element | null {
  if (waitingGroups.length === 0) return null;
  return (
    <Card title="Waiting units" aside={<span class="muted">{plural(load?.pending ?? 0, 'unit')}</span>}>
      <Table
        rows={waitingGroups}
        keyOf={({ id }) => id}
        columns={{
          Units: ({ id, app, count, names }) => (
            <span>
              <ExplainLink pool={pool} id={id} name={`${count} × ${app ?? 'unit'}`} />
              <small>{listSome(names, names.length, count)}</small>
            </span>
          ),
          'Each needs': ({ memory, cpu }) =>
            [memory && size(memory), cpu && `${cpu} CPU`].filter(Boolean).join(', ') || 'a slot',
          'Waits because': ({ blockedBy }) => (
            <span>
              <Prose text={blockedBy.message} />
            </span>
          ),
        }}
      />
    </Card>
  );
}

export function Nodes({ pool, paging }: { pool: PoolDetail; paging: Paging }): JSX.Element {
  const isSearched = pool.size > paging.limit || paging.search !== '';
  const none = paging.search ? 'No node matches.' : 'The pool has no nodes.';
  return (
    <Card title="Nodes" aside={isSearched && <Search paging={paging} label="Find a node or unit" />}>
      {pool.stale && pool.nodeList.length > 0 && <p class="ink warn">As last read. It may have changed since.</p>}
      <Table
        rows={pool.nodeList}
        keyOf={({ id }) => id}
        empty={pool.nodes ? none : 'The nodes could not be read.'}
        columns={{
          Node: (node) => (
            <span class="node">
              <ExplainLink pool={pool.pool} id={node.machine ?? node.id} name={node.name ?? node.id} />
              <small>{kindOf(node)}</small>
              <small>
                {node.pricePerHour !== undefined && `${money(node.pricePerHour, node.currency)} an hour, `}
                {node.createdAt && (
                  <>
                    made <Ago time={node.createdAt} />
                  </>
                )}
              </small>
            </span>
          ),
          State: ({ state, outdated }) => (
            <span>
              <Badge label={state} tone={NODE_TONES[state]} />
              {outdated && <small>outdated</small>}
            </span>
          ),
          Load: (node) => <NodeLoad node={node} limits={pool.limits} />,
          'What holds it': ({ next }) => (
            <span>
              <Prose text={next.message} />
            </span>
          ),
        }}
      />
      <Pager paging={paging} count={pool.nodeCount} noun="node" />
    </Card>
  );
}

function kindOf({ metadata: { iaas, group, type, zone } = {} }: NodeRow): string {
  return [iaas, group, type, zone].filter(Boolean).join(' ') || 'fixed host';
}

/** Its slots, and what its units reserve against what they use. */
function NodeLoad({ node, limits }: { node: NodeRow; limits: PoolDetail['limits'] }): JSX.Element {
  const { id, name = id, units, pinned } = node;
  if (units === undefined) return <>unknown</>;
  const slots = limits?.maxContainerCount;
  const dimensions = [
    { label: 'CPU', text: cores, reserved: node.reservedCpu, used: node.usedCpu, of: node.cpu },
    { label: 'memory', text: size, reserved: node.reservedMemory, used: node.usedMemory, of: node.memory },
  ].filter(({ reserved, used }) => reserved > 0 || used !== undefined);
  return (
    <ul class="node-load">
      <li class="fullness">
        {slots !== undefined && <Meter used={units} of={slots} label={`Slots of ${name}`} />}
        <span>
          {slots === undefined ? plural(units, 'unit') : `${units} of ${slots} slots`}
          {pinned > 0 && `, ${pinned} pinned`}
        </span>
      </li>
      {dimensions.map(({ label, text, reserved, used, of }) => (
        <li key={label} class="fullness">
          {of !== undefined && (
            <Meter used={used ?? reserved} mark={used && reserved} of={of} label={`${label} of ${name}`} />
          )}
          <span>
            {`${label}: ${used === undefined ? '' : `${text(used)} used, `}${reserved ? text(reserved) : 'none'} reserved`}
            {of !== undefined && `, of ${text(of)}`}
          </span>
        </li>
      ))}
    </ul>
  );
}
