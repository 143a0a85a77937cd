import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { call } from "../api";
import { baseName, duration, timeLeft } from "../format";
import { useAction, useLive, useLoaded, useTicks } from "../hooks";
import { link } from "../route";
import type { Approval } from "../types";
import { Badge, Choice, Facts, Field, PageHead } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Diff } from "../ui/Diff";
import { Await, Empty, Failure } from "../ui/States";
import { Code, Text } from "../ui/Text";
import { toast } from "../ui/Toast";

interface Decision {
  decision: "approve" | "deny";
  for?: string;
  remember?: string;
  reason?: string;
}

type Asking = "refuse" | "remember" | "good" | undefined;

/** A tool chooses when its questions come and go, and so could slide one under a click meant for another. */
const settlingTime = 600;

function useSettledPlace(place: string): boolean {
  const [settled, setSettled] = useState<string | undefined>(undefined);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(place), settlingTime);
    return () => clearTimeout(timer);
  }, [place]);
  return settled === place;
}

function Details({ approval }: { approval: Approval }): JSX.Element {
  const { task, command, session, run_id, detail, policies } = approval;
  return (
    <>
      <Facts
        of={[
          ["Task", task && <Text of={task} />],
          ["Agent", <Text of={`${approval.agent}, run by ${approval.user}`} />],
          ["Session", session && <Text of={session} />],
          ["Command", run_id && <a href={link("activity", { q: run_id })}><Code of={command || run_id} /></a>],
          ["Rule", policies?.length ? <Code of={policies.join(", ")} /> : undefined],
          ["Workdir", <Code of={approval.workdir} />],
        ]}
      />
      <p>
        <Text of={approval.reason} />
      </p>
      {detail && <Diff text={detail} />}
    </>
  );
}

function Question({ approval, place, onDecided }: { approval: Approval; place: string; onDecided: () => void }): JSX.Element {
  const readOnly = useLive().about.read_only;
  const [asking, setAsking] = useState<Asking>(undefined);
  const [reason, setReason] = useState("");
  const [period, setPeriod] = useState("8h");
  const action = useAction();
  const settled = useSettledPlace(place);
  const decide = (decision: Decision): void =>
    action.run(async () => {
      await call("POST", `approvals/${encodeURIComponent(approval.id)}`, decision);
      toast(decision.decision === "approve" ? "Approved. The agent goes on." : "Refused. The agent is told why.");
      onDecided();
    });
  const button = (label: string, onClick: () => void, style?: string): JSX.Element => (
    <button class={style} disabled={!settled || !approval.may_approve || action.busy} onClick={onClick}>
      {label}
    </button>
  );
  const dialog = { action, onClose: () => setAsking(undefined) };

  return (
    <article class="card padded question">
      <header>
        <h2>
          <Text of={approval.summary} />
        </h2>
        <Badge tone="warn">{timeLeft(approval.expires)} left</Badge>
      </header>
      <Details approval={approval} />
      {!asking && <Failure error={action.error} />}
      {!approval.may_approve && <div class="notice info"><Text of={`Only ${approval.approver} can approve this.`} /></div>}
      {!readOnly && (
        <div class="buttons">
          {approval.lasts_ms ? (
            button(`Approve for ${duration(approval.lasts_ms)}`, () => decide({ decision: "approve" }), "primary")
          ) : (
            <>
              {button("Allow once", () => decide({ decision: "approve" }), "primary")}
              {button(approval.session ? "For this session" : "For this run", () => decide({ decision: "approve", for: "session" }))}
              {approval.policy_file && button("For good…", () => setAsking("good"))}
              {button("Remember…", () => setAsking("remember"))}
            </>
          )}
          <button class="quiet-danger" onClick={() => setAsking("refuse")}>
            Refuse…
          </button>
        </div>
      )}
      {asking === "refuse" && (
        <Dialog title="Refuse this" confirm="Refuse" dangerous onConfirm={() => decide({ decision: "deny", reason })} {...dialog}>
          <Field label="What should the agent be told?" value={reason} onInput={setReason} maxLength={400} placeholder="Use the copy in vendor/ instead." />
        </Dialog>
      )}
      {asking === "remember" && (
        <Dialog title="Remember this" confirm="Approve and remember" onConfirm={() => decide({ decision: "approve", remember: period })} {...dialog}>
          <p>Any run in this workdir, under this policy, may then do exactly this without asking.</p>
          <Choice label="For" showLabel value={period} onChange={setPeriod} options={[["1h", "An hour"], ["8h", "8 hours"], ["7d", "A week"], ["30d", "30 days"]]} />
        </Dialog>
      )}
      {asking === "good" && (
        <Dialog title={<Text of={`Add this to ${baseName(approval.policy_file ?? "")}?`} />} confirm="Add and approve" onConfirm={() => decide({ decision: "approve", for: "good" })} {...dialog}>
          <p>
            Every later run under <Code of={approval.policy_file} /> will be allowed it.
          </p>
          <Diff text={approval.detail ?? ""} />
        </Dialog>
      )}
    </article>
  );
}

function Lasting({ approval, onDecided }: { approval: Approval; onDecided: () => void }): JSX.Element {
  const action = useAction();
  const revoke = (): void =>
    action.run(async () => {
      await call("POST", `approvals/${encodeURIComponent(approval.id)}`, { decision: "deny" });
      toast(approval.for === "good" ? "Revoked for this session. To end it for good, edit the policy." : "Revoked.");
      onDecided();
    });
  const terms = [`by ${approval.by ?? ""}`, approval.session && `session ${approval.session}`, approval.until && `${timeLeft(approval.until)} left`];
  return (
    <div class="row top">
      <Badge tone="good">{approval.state}</Badge>
      <details class="grow">
        <summary>
          <Text of={approval.summary} />{" "}
          <span class="muted small">
            <Text of={terms.filter(Boolean).join(" · ")} />
          </span>
        </summary>
        <Details approval={approval} />
      </details>
      <Failure error={action.error} />
      {!useLive().about.read_only && <button onClick={revoke}>Revoke</button>}
    </div>
  );
}

export function Approvals(): JSX.Element {
  const loaded = useLoaded<{ approvals: Approval[] }>("approvals", { version: useLive().pulse.approvals });
  useTicks(1000);
  return (
    <>
      <PageHead title="Approvals" about="An agent waits for each of these. No answer is a refusal." />
      <Await loaded={loaded}>
        {({ approvals }) => {
          const waiting = approvals.filter(({ state }) => state === "pending");
          const lasting = approvals.filter(({ state }) => state !== "pending");
          return (
            <>
              {waiting.length === 0 && (
                <section class="card">
                  <Empty title="Nothing is waiting">
                    <p>
                      With <code>on_violation: ask</code> in a policy, a host or file that no rule grants waits here for you, instead of failing.
                    </p>
                  </Empty>
                </section>
              )}
              {waiting.map((approval, i) => (
                <Question key={approval.id} approval={approval} place={waiting.slice(0, i).map(({ id }) => id).join()} onDecided={loaded.reload} />
              ))}
              {lasting.length > 0 && (
                <section class="card rows" aria-label="In force">
                  <h2>In force</h2>
                  {lasting.map((approval) => (
                    <Lasting key={approval.id} approval={approval} onDecided={loaded.reload} />
                  ))}
                </section>
              )}
            </>
          );
        }}
      </Await>
    </>
  );
}
