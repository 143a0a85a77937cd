import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorState, type Extension, type Text } from "@codemirror/state";
import { EditorView, highlightActiveLine, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Problem } from "../types";
import { cedar } from "./cedar";

const colours = HighlightStyle.define([
  { tag: tags.comment, class: "syntax-comment" },
  { tag: tags.string, class: "syntax-string" },
  { tag: tags.keyword, class: "syntax-keyword" },
  { tag: tags.propertyName, class: "syntax-name" },
  { tag: [tags.number, tags.meta, tags.typeName], class: "syntax-constant" },
]);

export interface Marked {
  problem: Problem;
  severity: "error" | "warning";
}

interface EditorProps {
  label: string;
  language: "yaml" | "cedar";
  text: string;
  onChange?: (text: string) => void;
  marks: Marked[];
  /** A new object moves the cursor to its line. */
  goTo?: { line: number };
}

function extensions({ label, language, onChange }: EditorProps, changed: (text: string) => void): Extension {
  const nonce = document.querySelector<HTMLMetaElement>("meta[name=style-nonce]")?.content ?? "";
  return [
    EditorView.cspNonce.of(nonce),
    EditorView.contentAttributes.of({ "aria-label": label }),
    EditorState.readOnly.of(!onChange),
    lineNumbers(),
    lintGutter(),
    history(),
    bracketMatching(),
    highlightActiveLine(),
    // A fix that was pasted in holds names that a tool chose.
    highlightSpecialChars({ addSpecialChars: /[\u200b-\u200f\u202a-\u202e\u2060-\u2069]/ }),
    // Tab is left to the browser, so that the keyboard can leave the editor.
    keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
    language === "yaml" ? yaml() : cedar,
    syntaxHighlighting(colours),
    EditorView.lineWrapping,
    EditorView.updateListener.of((update) => {
      if (update.docChanged) changed(update.state.doc.toString());
    }),
  ];
}

function lineOf(document: Text, line: number | undefined): { from: number; to: number } {
  return document.line(Math.min(Math.max(line ?? 1, 1), document.lines));
}

function diagnosticOf(document: Text, { problem, severity }: Marked): Diagnostic {
  const { from, to } = lineOf(document, problem.line);
  const message = problem.hint ? `${problem.message} (${problem.hint})` : problem.message;
  return { from: Math.min(from + (problem.column || 1) - 1, to), to, severity, message };
}

/** Give it a key, so that each file has an editor and a history of its own. */
export function CodeEditor(props: EditorProps): JSX.Element {
  const parent = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;
  // What has been typed comes back as props.text, perhaps after more has been.
  const typed = useRef(new Set<string>());

  useLayoutEffect(() => {
    const changed = (text: string): void => {
      if (text === latest.current.text) return;
      typed.current.add(text);
      latest.current.onChange?.(text);
    };
    const view = new EditorView({ parent: parent.current ?? undefined, doc: props.text, extensions: extensions(props, changed) });
    editor.current = view;
    return () => view.destroy();
  }, []);

  useLayoutEffect(() => {
    const view = editor.current;
    if (!view) return;
    const isCurrent = view.state.doc.toString() === props.text;
    if (!isCurrent && typed.current.has(props.text)) return;
    typed.current.clear();
    if (!isCurrent) view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: props.text } });
  }, [props.text]);

  useLayoutEffect(() => {
    const view = editor.current;
    view?.dispatch(setDiagnostics(view.state, props.marks.map((mark) => diagnosticOf(view.state.doc, mark))));
  }, [JSON.stringify(props.marks)]);

  useLayoutEffect(() => {
    const view = editor.current;
    if (!view || !props.goTo) return;
    view.dispatch({ selection: { anchor: lineOf(view.state.doc, props.goTo.line).from }, scrollIntoView: true });
    view.focus();
  }, [props.goTo]);

  return <div class="editor" ref={parent} />;
}
