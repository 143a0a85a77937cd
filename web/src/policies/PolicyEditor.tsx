import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call } from "../api";
import { baseName } from "../format";
import { useAction, useLive, useLoaded } from "../hooks";
import { setQuery } from "../route";
import type { Draft, FilledExample, Problem, Report } from "../types";
import { CodeEditor } from "../ui/CodeEditor";
import { Badge, Tabs } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Await, Empty, Failure } from "../ui/States";
import { toast } from "../ui/Toast";
import { Examples, type Placing } from "./Examples";
import { Review } from "./Review";
import { type Edit, Simple } from "./Simple";
import { marksOf, Status } from "./Status";
import { Tester } from "./Tester";
import { useUnsaved } from "./unsaved";

// With rules of any kind, a call or request needs a permit. So a new file starts by changing nothing.
const firstRules = `// Calls and requests are allowed, unless a rule below forbids them.
@id("by-default")
permit (principal, action in [Action::"call", Action::"http"], resource);
`;

async function edited(draft: Draft, edit: Edit): Promise<Draft> {
  return { ...draft, ...(await call<{ text: string }>("POST", "policy/edit", { text: draft.text, ...edit })) };
}

/** Gives the policy a file of Cedar rules beside it. */
function withRuleFile(draft: Draft, named: unknown): Promise<Draft> {
  const path = `${draft.path.replace(/\.\w+$/, "")}.cedar`;
  const name = JSON.stringify(baseName(path));
  if (named !== undefined && !Array.isArray(named)) throw new Error("tool_policy.rules holds the rules themselves, so edit them in the YAML.");
  return edited({ ...draft, rules: [{ path, text: firstRules, version: "" }] }, { add: `tool_policy:\n  rules: [${name}]` });
}

function withRuleText(draft: Draft, path: string, text: string): Draft {
  return { ...draft, rules: draft.rules.map((file) => (file.path === path ? { ...file, text } : file)) };
}

export function PolicyEditor({ saved, view, onSaved }: { saved: Draft; view: string; onSaved: () => void }): JSX.Element {
  const readOnly = useLive().about.read_only;
  const [changed, setChanged] = useUnsaved<Draft>(saved.path);
  const draft = changed ?? (saved.version ? saved : { ...saved, text: "version: 1\n" });
  const checked = useLoaded<Report>("policy/check", { body: draft });
  const document = checked.data?.document;
  const [dialog, setDialog] = useState<"examples" | "save" | undefined>(undefined);
  const [goTo, setGoTo] = useState<{ line: number } | undefined>(undefined);
  const editing = useAction();
  const saving = useAction();

  const ruleFile = draft.rules.find(({ path }) => path === view) ?? draft.rules[0];
  const tab = view === "simple" || view === "yaml" ? view : (ruleFile?.path ?? "rules");
  const tabs = [{ id: "simple", title: "Simple" }, { id: "yaml", title: "YAML" }, ...draft.rules.map(({ path }) => ({ id: path, title: baseName(path) }))];
  if (!ruleFile) tabs.push({ id: "rules", title: "Cedar" });
  const namedRules = (document?.tool_policy as { rules?: unknown } | undefined)?.rules;

  const useExample = async ({ cedar, yaml }: FilledExample, placing: Placing): Promise<void> => {
    let next = ruleFile ? draft : await withRuleFile(draft, namedRules);
    if (yaml) next = await edited(next, { add: yaml });
    const file = ruleFile ?? next.rules[0];
    if (!file) return;
    setChanged(withRuleText(next, file.path, `${(placing === "add" ? file.text : firstRules).trimEnd()}\n\n${cedar}`));
    setQuery({ view: file.path });
  };
  const showProblem = ({ file, line = 1 }: Problem): void => {
    setQuery({ view: draft.rules.some(({ path }) => path === file) ? file : "yaml" });
    setTimeout(() => setGoTo({ line }), 50); // once its editor is there
  };
  const save = (): void =>
    saving.run(async () => {
      await call("PUT", "policy", draft);
      toast(`Saved ${baseName(draft.path)}.`);
      setDialog(undefined);
      setChanged(undefined);
      onSaved();
    });
  const discard = (): void => {
    setChanged(undefined);
    onSaved();
  };
  const marksIn = (path: string) => marksOf(checked.data).filter(({ problem }) => problem.file === path && problem.line);

  return (
    <div class="workbench">
      <section class="card">
        <div class="toolbar">
          <Tabs label="How to edit" tabs={tabs} current={tab} onChange={(id) => { setGoTo(undefined); setQuery({ view: id }); }} />
          <div class="buttons">
            {changed && <Badge tone="warn">not saved</Badge>}
            <button onClick={() => setDialog("examples")}>Examples…</button>
            {changed && <button onClick={discard}>Discard</button>}
            {!readOnly && (
              <button class="primary" disabled={!changed && saved.version !== ""} onClick={() => { checked.reload(); setDialog("save"); }}>
                Save…
              </button>
            )}
          </div>
        </div>
        <Status checked={checked} onProblem={showProblem} />
        <Failure error={editing.error} />
        <div role="tabpanel">
          {tab === "simple" && document && <Simple document={document} disabled={editing.busy || checked.outdated} onEdit={(edit) => editing.run(async () => setChanged(await edited(draft, edit)))} />}
          {tab === "simple" && checked.data && !document && (
            <Empty title="The checkboxes need a policy that parses">
              <p>Correct it in the YAML, or discard your changes.</p>
            </Empty>
          )}
          {tab === "yaml" && <CodeEditor key="yaml" label="Policy" language="yaml" text={draft.text} marks={marksIn(draft.path)} goTo={goTo} onChange={(text) => setChanged({ ...draft, text })} />}
          {ruleFile && tab === ruleFile.path && (
            <CodeEditor key={tab} label="Cedar rules" language="cedar" text={ruleFile.text} marks={marksIn(tab)} goTo={goTo} onChange={(text) => setChanged(withRuleText(draft, tab, text))} />
          )}
          {tab === "rules" && (
            <Empty title="This policy has no file of Cedar rules">
              <p>Rules judge each tool call and request: forbid one, or have a person approve it.</p>
              <button onClick={() => editing.run(async () => setChanged(await withRuleFile(draft, namedRules)))}>Add a file of rules</button>
            </Empty>
          )}
        </div>
      </section>
      <Tester draft={draft} />
      {dialog === "examples" && <Examples kind="policy" onUse={useExample} onClose={() => setDialog(undefined)} />}
      {dialog === "save" && (
        <Dialog title="Save this policy?" confirm="Save" disabled={checked.outdated || !checked.data?.valid} action={saving} onConfirm={save} onClose={() => setDialog(undefined)}>
          <Await loaded={{ ...checked, data: checked.outdated ? undefined : checked.data }}>{(report) => <Review report={report} />}</Await>
        </Dialog>
      )}
    </div>
  );
}
