import { HighlightStyle, syntaxHighlighting } from '@codemirror/language';
import type { Extension } from '@codemirror/state';
import { EditorView } from '@codemirror/view';
import { tags } from '@lezer/highlight';

/** The page's variables reach into the editor's shadow root, so it follows the page's theme. */
export const codeTheme: Extension = [
  EditorView.theme({
    '&': { maxHeight: 'max(20rem, 70vh)', color: 'var(--text)' },
    '&.cm-focused': { outline: 'none' },
    '.cm-scroller': { fontFamily: 'var(--mono)', lineHeight: '1.6', overflow: 'auto' },
    '.cm-content, .cm-gutter': { minHeight: '12rem' },
    '.cm-content': { padding: '0.5rem 0', caretColor: 'var(--text)' },
    '.cm-gutters': { border: 'none', background: 'var(--wash)', color: 'var(--muted)' },
    '.cm-lineNumbers .cm-gutterElement': { minWidth: '2.25rem', padding: '0 0.5rem' },
    // What wraps must not look like a key of the top level.
    '.cm-line': { padding: '0 0.625rem 0 calc(0.625rem + 6ch)', textIndent: '-6ch' },
    '.cm-specialChar': { color: 'var(--bad)' },
    '.error': { '--tone': 'var(--bad)' },
    '.warning': { '--tone': 'var(--warn)' },
    '.marked': { textDecoration: 'underline wavy var(--tone)', textUnderlineOffset: '0.25em' },
    '.problem': {
      padding: '0.25rem 0.625rem',
      boxShadow: 'inset 3px 0 var(--tone)',
      background: 'color-mix(in srgb, var(--tone) 11%, var(--card))',
      font: '0.8125rem/1.45 system-ui, sans-serif',
      whiteSpace: 'normal',
    },
    '.cm-tooltip': { border: '1px solid var(--edge)', borderRadius: '0.375rem', background: 'var(--card)' },
    '.cm-tooltip.cm-tooltip-autocomplete > ul': {
      minWidth: '10rem',
      maxWidth: 'min(30rem, 80vw)',
      maxHeight: '14rem',
      fontFamily: 'var(--mono)',
    },
    '.cm-tooltip.cm-tooltip-autocomplete > ul > li': { padding: '0.25rem 0.625rem', whiteSpace: 'normal' },
    '.cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]': {
      background: 'var(--accent)',
      color: 'var(--card)',
    },
    '.cm-completionDetail': { display: 'block', margin: '0', font: '0.75rem/1.4 system-ui, sans-serif' },
  }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: tags.propertyName, color: 'var(--accent)' },
      { tag: tags.string, color: 'var(--good)' },
      { tag: [tags.comment, tags.punctuation], color: 'var(--muted)' },
    ]),
  ),
];
