import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, withQuery } from "../api";
import { useAction, useLive, useLoaded } from "../hooks";
import { Examples } from "../policies/Examples";
import { marksOf, Status } from "../policies/Status";
import { useUnsaved } from "../policies/unsaved";
import type { Guardrail, Report } from "../types";
import { CodeEditor } from "../ui/CodeEditor";
import { Badge, Field } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Failure } from "../ui/States";
import { Code, Text } from "../ui/Text";
import { toast } from "../ui/Toast";

interface EditorProps {
  workdir: string;
  /** Undefined for a new one. */
  saved: Guardrail | undefined;
  onDone: (path: string | undefined) => void;
}

export function GuardrailEditor({ workdir, saved, onDone }: EditorProps): JSX.Element {
  const editable = !useLive().about.read_only && (!saved || saved.owner === "workspace");
  const [changed, setChanged] = useUnsaved<{ name: string; text: string; version: string }>(saved?.path ?? workdir);
  const draft = changed ?? { name: saved?.name ?? "", text: saved?.text ?? "", version: saved?.version ?? "" };
  const checked = useLoaded<Report>("guardrails/check", { body: { text: draft.text } });
  const [dialog, setDialog] = useState<"examples" | "delete" | undefined>(undefined);
  const [goTo, setGoTo] = useState<{ line: number } | undefined>(undefined);
  const action = useAction();

  const name = draft.name.trim().replace(/(\.cedar)?$/i, (ending) => ending || ".cedar");
  const route = `guardrails/${encodeURIComponent(name)}`;
  const finish = (says: string, path: string | undefined): void => {
    toast(says);
    setChanged(undefined);
    onDone(path);
  };
  const save = (): void =>
    action.run(async () => {
      const { path } = await call<Guardrail>("PUT", withQuery(route, { workdir }), { text: draft.text, version: draft.version });
      finish(`Saved ${name}. New runs and sessions have it.`, path);
    });
  const remove = (): void =>
    action.run(async () => {
      await call("DELETE", withQuery(route, { workdir, version: draft.version }));
      finish(`Deleted ${name}.`, undefined);
    });
  const canSave = changed && draft.name.trim() !== "" && !checked.outdated && checked.data?.valid && !action.busy;

  return (
    <section class="card" aria-label="Guardrail">
      <div class="toolbar padded">
        {saved ? <h2><Text of={saved.name} /></h2> : <Field label="Name" placeholder="no-merging" value={draft.name} onInput={(typed) => setChanged({ ...draft, name: typed })} />}
        <div class="buttons">
          {!editable && <Badge>read-only</Badge>}
          {editable && <button onClick={() => setDialog("examples")}>Examples…</button>}
          {editable && saved && <button class="quiet-danger" onClick={() => setDialog("delete")}>Delete…</button>}
          {changed && <button onClick={() => { setChanged(undefined); onDone(saved?.path); }}>Discard</button>}
          {editable && <button class="primary" disabled={!canSave} onClick={save}>Save</button>}
        </div>
      </div>
      <Status checked={checked} onProblem={({ line = 1 }) => setGoTo({ line })} />
      {!dialog && <Failure error={action.error} />}
      <CodeEditor label="Guardrail rules" language="cedar" text={draft.text} marks={marksOf(checked.data)} goTo={goTo} onChange={editable ? (text) => setChanged({ ...draft, text }) : undefined} />
      {saved && <div class="row muted small"><Code of={saved.path} /></div>}
      {dialog === "examples" && (
        <Examples
          kind="guardrail"
          onClose={() => setDialog(undefined)}
          onUse={({ cedar }, placing, { id }) => setChanged({ ...draft, name: draft.name || id, text: placing === "add" && draft.text.trim() ? `${draft.text.trimEnd()}\n\n${cedar}` : cedar })}
        />
      )}
      {dialog === "delete" && (
        <Dialog title={<Text of={`Delete ${name}?`} />} confirm="Delete" dangerous action={action} onConfirm={remove} onClose={() => setDialog(undefined)}>
          <p>What it forbids is then up to each policy, from the next run on.</p>
        </Dialog>
      )}
    </section>
  );
}
