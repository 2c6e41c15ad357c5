import type { JSX } from 'preact';
import { useState } from 'preact/hooks';

export interface Paging {
  search: string;
  offset: number;
  limit: number;
  setSearch: (search: string) => void;
  setOffset: (offset: number) => void;
}

export function usePaging(limit: number): Paging {
  const [{ search, offset }, setState] = useState({ search: '', offset: 0 });
  return {
    ...{ search, offset, limit },
    setSearch: (text) => setState({ search: text, offset: 0 }),
    setOffset: (start) => setState({ search, offset: start }),
  };
}

/** For a list that is here in full: those that match the search, and the page of them. */
export function pageOf<Row>(
  rows: Row[],
  { search, offset, limit }: Paging,
  textOf: (row: Row) => string,
): [Row[], number] {
  const matching = rows.filter((row) => textOf(row).toLowerCase().includes(search.toLowerCase()));
  return [matching.slice(offset, offset + limit), matching.length];
}

export function Search({ paging, label }: { paging: Paging; label: string }): JSX.Element {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={paging.search}
      onInput={({ currentTarget }) => paging.setSearch(currentTarget.value)}
    />
  );
}

/** Nothing where one page holds all. */
export function Pager({ paging, count, noun }: { paging: Paging; count: number; noun: string }): JSX.Element | null {
  const { offset, limit, setOffset } = paging;
  if (offset === 0 && count <= limit) return null;
  const end = Math.min(count, offset + limit);
  const step = (label: string, to: number, isPossible: boolean): JSX.Element => (
    <button aria-disabled={!isPossible} onClick={() => isPossible && setOffset(to)}>
      {label}
    </button>
  );
  return (
    <nav class="pager row" aria-label={`Pages of ${noun}s`}>
      <span class="muted" role="status">{`${Math.min(offset + 1, end)} to ${end} of ${count}`}</span>
      {step('Previous', Math.max(0, offset - limit), offset > 0)}
      {step('Next', offset + limit, end < count)}
    </nav>
  );
}
