import { autocompletion } from '@codemirror/autocomplete';
import { defaultKeymap, history, historyKeymap } from '@codemirror/commands';
import { yaml } from '@codemirror/lang-yaml';
import { StateEffect, StateField, type Text } from '@codemirror/state';
import {
  Decoration,
  type DecorationSet,
  EditorView,
  highlightSpecialChars,
  keymap,
  lineNumbers,
  WidgetType,
} from '@codemirror/view';
import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { codeTheme } from './code-theme.js';
import { complete, type Names } from './completion.js';
import type { Mark } from './text.js';

interface Props {
  text: string;
  /** Absent while the text is being checked. The last ones then stay, and move with their lines. */
  marks: Mark[] | undefined;
  /** Each new value takes the cursor there. */
  goTo: { at: number } | undefined;
  names: Names;
  onChange: (text: string) => void;
}

/** Tab is left to the browser, so it moves on to the next control. */
export function CodeBox({ text, marks, goTo, names, onChange }: Props): JSX.Element {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const latest = useRef({ names, onChange });
  latest.current = { names, onChange };

  useLayoutEffect(() => {
    // In a shadow root CodeMirror adopts its style sheet. In the page it would need a <style>, which the policy forbids.
    const root = (host.current as HTMLDivElement).attachShadow({ mode: 'open' });
    const extensions = [
      lineNumbers(),
      highlightSpecialChars(),
      history(),
      yaml(),
      autocompletion({ override: [(context) => complete(context, latest.current.names)], icons: false }),
      keymap.of([...defaultKeymap, ...historyKeymap]),
      markField,
      codeTheme,
      EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ 'aria-label': 'The whole rule, as YAML', tabindex: '0' }),
      EditorView.updateListener.of(
        ({ docChanged, state }) => docChanged && latest.current.onChange(state.doc.toString()),
      ),
    ];
    view.current = new EditorView({ doc: text, root, parent: root, extensions });
    return () => view.current?.destroy();
  }, []);

  useLayoutEffect(() => {
    const editor = view.current as EditorView;
    const { doc } = editor.state;
    if (doc.toString() !== text) editor.dispatch({ changes: { from: 0, to: doc.length, insert: text } });
    if (marks) editor.dispatch({ effects: setMarks.of(marks) });
  }, [text, marks]);

  useLayoutEffect(() => {
    if (!goTo) return;
    view.current?.focus();
    view.current?.dispatch({
      selection: { anchor: goTo.at },
      effects: EditorView.scrollIntoView(goTo.at, { y: 'center' }),
    });
  }, [goTo]);

  return <div class="code-box" ref={host} />;
}

/** Chromium would keep the selection's colour in a style attribute, which the policy forbids too. */
function typeOverSelection({ inputType, data }: InputEvent, view: EditorView): boolean {
  if (inputType !== 'insertText' || data === null || view.state.selection.main.empty) return false;
  view.dispatch(view.state.replaceSelection(data), { userEvent: 'input.type', scrollIntoView: true });
  return true;
}

const setMarks = StateEffect.define<Mark[]>();

const markField = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update(decorations, { effects, changes, newDoc }) {
    const marks = effects.find((effect) => effect.is(setMarks))?.value;
    return marks ? decorationsOf(marks, newDoc) : decorations.map(changes);
  },
  provide: (field) => EditorView.decorations.from(field),
});

/** Each mark underlines its line, and has its words beneath it. */
function decorationsOf(marks: Mark[], doc: Text): DecorationSet {
  const ranges = marks.flatMap((mark) => [
    ...(mark.from < mark.to ? [Decoration.mark({ class: `marked ${mark.severity}` }).range(mark.from, mark.to)] : []),
    Decoration.widget({ widget: new Words(mark), block: true, side: 1 }).range(doc.lineAt(mark.to).to),
  ]);
  return Decoration.set(ranges, true);
}

class Words extends WidgetType {
  constructor(private readonly mark: Mark) {
    super();
  }

  override eq({ mark }: Words): boolean {
    return mark.message === this.mark.message && mark.severity === this.mark.severity;
  }

  toDOM(): HTMLElement {
    const { severity, message } = this.mark;
    return Object.assign(document.createElement('div'), { className: `problem ${severity}`, textContent: message });
  }
}
