import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

/** From the top down. A folder may import code only from the rows below its own, and types from anywhere. */
const LAYERS = [
  ['cli'],
  ['app', 'init'],
  ['server', 'notify', 'backtest', 'sim', 'dashboard'],
  ['scaler'],
  ['config', 'forecast'],
  ['provision', 'iaas/*', 'demand', 'load'],
  ['scaler/plan', 'snapshot', 'script'],
  ['rules'],
  ['iaas', 'events', 'machines'],
  ['db'],
  ['input'],
  ['util'],
];
/** How an import from another folder names each of these, where that is not just its name. */
const SPELLINGS = { scaler: 'scaler/(?!plan/)', iaas: 'iaas/[^/]+$', 'iaas/*': 'iaas/[^/]+/' };
const VENDORS = '/hetzner|^hcloud|aws|tencent|docker|swarm|kubernetes|k8s|nomad/i';

function forbidding(regex, message) {
  return {
    '@typescript-eslint/no-restricted-imports': ['error', { patterns: [{ regex, message, allowTypeImports: true }] }],
  };
}

// A subfolder's entry comes after its parent's, and so replaces it.
const oneWayImports = LAYERS.slice(1)
  .flat()
  .sort()
  .map((folder) => {
    const rows = LAYERS.slice(0, LAYERS.findIndex((row) => row.includes(folder)) + 1);
    const barred = rows.flat().flatMap((other) => (other === folder ? [] : (SPELLINGS[other] ?? `${other}/`)));
    const rules = forbidding(
      `^(\\.\\./)+(${barred.join('|')})`,
      `${folder} is not above that; see docs/architecture.md.`,
    );
    return { files: [`src/${folder}/**/*.{ts,tsx}`], rules };
  });

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['test/**/*.ts'], extends: [ts.configs.recommended] },
  {
    files: ['src/**/*.{ts,tsx}'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
    },
  },
  oneWayImports,
  {
    files: ['src/scaler/plan/**/*.ts'],
    rules: {
      ...forbidding(
        '^(?!\\./|\\.\\./\\.\\./(rules/schema|util/(collections|format))\\.js$)',
        'The planner does no I/O.',
      ),
      'no-restricted-globals': ['error', 'process', 'fetch', 'console', 'performance', 'setTimeout'],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now' },
        { object: 'Math', property: 'random' },
      ],
    },
  },
  {
    files: ['src/scaler/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector: `Identifier[name=${VENDORS}], Literal[value=${VENDORS}], TemplateElement[value.raw=${VENDORS}]`,
          message: 'The scaler knows no vendor.',
        },
      ],
    },
  },
);
