import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call } from "../api";
import { counted, within } from "../format";
import { useAction, useLive } from "../hooks";
import type { RunSummary } from "../types";
import { Dialog } from "../ui/Dialog";
import { Code } from "../ui/Text";
import { toast } from "../ui/Toast";

/** Takes back a run, or with a path, what it did to that. */
export function Undo({ run, path }: { run: RunSummary; path?: string }): JSX.Element | null {
  const [asking, setAsking] = useState(false);
  const action = useAction();
  if (useLive().about.read_only || !run.in_history || run.dry_run) return null;
  const undo = (): void =>
    action.run(async () => {
      const { changes } = await call<{ changes: unknown[] }>("POST", `runs/${run.key}/undo`, { paths: path ? [path] : [] });
      toast(changes.length > 0 ? `Restored ${counted(changes.length, "path")}.` : "The files are already as they were before this run.");
      setAsking(false);
    });
  return (
    <>
      <button onClick={() => setAsking(true)}>{path ? "Undo this file" : "Undo this run"}</button>
      {asking && (
        <Dialog title={path ? "Undo this file?" : "Undo this run?"} confirm="Undo" dangerous action={action} onConfirm={undo} onClose={() => setAsking(false)}>
          <p>{path ? <Code of={within(run.workdir, path)} /> : "Each file that it changed"} goes back to how it was before the run. If one has changed since, nothing is touched.</p>
          <p class="muted">An undo is a run too, so it can be undone in turn.</p>
        </Dialog>
      )}
    </>
  );
}
