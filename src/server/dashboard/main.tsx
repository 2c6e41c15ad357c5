import { type JSX, render } from 'preact';
import { useEffect } from 'preact/hooks';
import { formatDuration } from '../../util/format.js';
import { type Config, session, usePoll } from './api.js';
import { CostPage } from './pages/cost.js';
import { EventPage, EventsPage } from './pages/events.js';
import { ExplainPage } from './pages/explain.js';
import { Overview } from './pages/overview.js';
import { PoolPage } from './pages/pool.js';
import { RuleEditor, RulesPage } from './pages/rules.js';
import { SignIn } from './pages/sign-in.js';
import { Failure } from './parts/action.js';
import { Ago, Loading, Note } from './parts/basics.js';
import { ThemeChoice } from './parts/theme.js';
import { href, type Place, placeOf } from './place.js';
import 'uplot/dist/uPlot.min.css';
import './base.css';
import './parts.css';

const SECTIONS = { pools: 'Pools', events: 'Events', rules: 'Rules', cost: 'Cost' };

function Dashboard({ place }: { place: Place }): JSX.Element {
  const { data, error } = usePoll<Config>('config');
  const isSignedOut = error?.status === 401;
  const config = isSignedOut ? undefined : data;
  const page = `${place.section}/${place.name}`;
  useEffect(() => void scrollTo(0, 0), [page]);
  return (
    <>
      <header class="top row">
        <a class="brand row" href={href('pools')}>
          <img src="icon.svg" alt="" width="24" height="24" />
          poolscale
        </a>
        {config && (
          <>
            <nav aria-label="Sections">
              {Object.entries(SECTIONS).map(([section, label]) => (
                <a key={section} href={href(section)} aria-current={section === place.section ? 'page' : undefined}>
                  {label}
                </a>
              ))}
            </nav>
            <span class="installation fine">
              {config.simulated ? 'Demo: simulated cloud, nothing is rented' : config.installation}
            </span>
          </>
        )}
      </header>
      <main>
        {isSignedOut ? <SignIn /> : !config && <Loading error={error} />}
        {config && error && (
          <Note>
            {error.message} What you see is from <Ago time={config.now} />.
          </Note>
        )}
        {config?.paused && <Note tone="warn">Every pool is paused: poolscale watches, and starts no action.</Note>}
        {config && <Page key={page} place={place} config={config} />}
        <Failure key={`failure ${page}`} />
      </main>
      <footer class="bottom row fine">
        {config && <Pulse config={config} />}
        <ThemeChoice />
        {config && session.hasToken() && <button onClick={() => session.setToken(undefined)}>Sign out</button>}
      </footer>
    </>
  );
}

function Page({ place: { section, name, query }, config }: { place: Place; config: Config }): JSX.Element {
  if (section === 'events') return name ? <EventPage id={name} /> : <EventsPage query={query} />;
  if (section === 'rules') return name ? <RuleEditor pool={name} config={config} /> : <RulesPage />;
  if (section === 'cost') return <CostPage query={query} />;
  if (section === 'explain' && name) return <ExplainPage name={name} pool={query.get('pool')} />;
  return name ? <PoolPage name={name} config={config} /> : <Overview config={config} />;
}

function Pulse({ config: { version, interval, cron, lastPass } }: { config: Config }): JSX.Element {
  return (
    <span>
      poolscale {version} · a pass {interval === undefined ? `on "${cron}"` : `every ${formatDuration(interval)}`} · the
      last {lastPass ? <Ago time={lastPass} /> : 'is yet to come'}
    </span>
  );
}

const root = document.body.appendChild(document.createElement('div'));
const show = (): void => render(<Dashboard place={placeOf(location.hash)} />, root);
addEventListener('hashchange', show);
show();
