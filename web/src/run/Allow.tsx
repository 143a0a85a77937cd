import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, withQuery } from "../api";
import { baseName } from "../format";
import { useAction, useLive, useLoaded } from "../hooks";
import { Review } from "../policies/Review";
import type { Draft, ListedPolicy, Report, RunDetail } from "../types";
import { Choice } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Await, Failure } from "../ui/States";
import { Code } from "../ui/Text";
import { toast } from "../ui/Toast";

interface AllowProps {
  run: RunDetail;
  fix: string;
  liveSession: string | undefined;
  onClose: () => void;
}

/** Shows the change that a violation's fix makes to a policy, and saves it on a yes. */
export function Allow({ run, fix, liveSession, onClose }: AllowProps): JSX.Element {
  const { about } = useLive();
  const policies = useLoaded<{ policies: ListedPolicy[] }>("policies").data?.policies.map(({ path }) => path);
  const [chosen, setChosen] = useState<string | undefined>(undefined);
  const fresh = `${about.policies_dir}/${["agent", "agent-2", "agent-3"].find((name) => !policies?.includes(`${about.policies_dir}/${name}.yaml`)) ?? run.key}.yaml`;
  const file = policies && (chosen ?? (run.policy_file && policies.includes(run.policy_file) ? run.policy_file : fresh));

  const saved = useLoaded<Draft>(file && withQuery("policy", { file }));
  const before = saved.outdated ? undefined : saved.data;
  const edited = useLoaded<{ text: string }>(before && "policy/edit", { body: { text: before?.text, add: fix } });
  const draft = before && edited.data && !edited.outdated ? { ...before, text: edited.data.text } : undefined;
  const report = useLoaded<Report>(draft && "policy/check", { body: draft });
  // What is saved must be what was shown.
  const isShown = draft !== undefined && !report.outdated && report.data?.valid === true;

  const action = useAction();
  const save = (): void =>
    action.run(async () => {
      await call("PUT", "policy", draft);
      toast(`Saved ${baseName(file ?? "")}. New runs and sessions have the change.`);
      onClose();
    });
  const grant = (): void =>
    action.run(async () => {
      await call("POST", `sessions/${encodeURIComponent(liveSession ?? "")}/grants`, { text: fix });
      toast("Granted to the session. You can revoke it under Approvals.");
      onClose();
    });

  return (
    <Dialog
      title="Allow this action"
      confirm="Save to the policy"
      disabled={!isShown}
      action={action}
      onConfirm={save}
      onClose={onClose}
      otherButtons={liveSession && <button type="button" disabled={!isShown} onClick={grant}>Only for this session</button>}
    >
      <Choice label="Policy" showLabel value={file} onChange={setChosen} options={[...(policies ?? []), [fresh, `A new file: ${fresh}`]]} />
      {file !== undefined && file !== run.policy_file && (
        <div class="notice info">
          <div>
            This run did not have that file. To use it, add <Code of={`--policy ${file}`} />.
          </div>
        </div>
      )}
      <Failure error={saved.error ?? edited.error} />
      {!saved.error && !edited.error && <Await loaded={{ ...report, data: report.outdated ? undefined : report.data }}>{(data) => <Review report={data} />}</Await>}
    </Dialog>
  );
}
