/** From the top down. A folder imports only from the rows below its own, types included. */
const ROWS = [
  ['cli'],
  ['app'],
  ['server', 'backtest'],
  ['scaler'],
  ['iaas', 'provision', 'demand'],
  ['plugin'],
  ['rules', 'events', 'machines'],
  ['db'],
  ['model'],
  ['util'],
];

const forbid = (name, from, to) => ({ name, severity: 'error', from, to });

export default {
  forbidden: [
    ...ROWS.flatMap((row, index) => {
      const below = ROWS.slice(index + 1).flat();
      return row.map((folder) =>
        forbid(
          `${folder}-imports-only-from-below`,
          { path: `^src/${folder}/` },
          { path: '^src/', pathNot: `^src/(${[folder, ...below].join('|')})/` },
        ),
      );
    }),
    forbid('every-folder-has-a-row', { path: `^src/(?!(${ROWS.flat().join('|')})/)[^/]+/` }, {}),
    forbid(
      'the-planner-does-no-io',
      { path: '^src/scaler/plan/' },
      { pathNot: '^src/(scaler/plan/|model/|util/(collections|errors|format|input/quantities|input/validate)\\.ts$)' },
    ),
    forbid('reading-does-not-act', { path: '^src/scaler/read/' }, { path: '^src/scaler/(act|operator)/' }),
    forbid('the-scaler-knows-no-vendor', { path: '^src/scaler/' }, { path: '^src/(iaas|provision)/[^/]+/' }),
    forbid('clouds-are-independent', { path: '^src/iaas/([^/]+)/' }, { path: '^src/iaas/(?!$1/)[^/]+/' }),
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: 'node_modules' },
};
