import type { JSX } from "preact";
import { withQuery } from "../api";
import { duration, within } from "../format";
import { useLoaded } from "../hooks";
import { type Route, setQuery } from "../route";
import type { RunDetail, RunRecord } from "../types";
import { Badge, Pager, type Tone } from "../ui/Controls";
import { Await, Empty } from "../ui/States";
import { Code, Text } from "../ui/Text";

const pageSize = 200;

interface Step {
  label: string | undefined;
  tone?: Tone;
  subject?: string;
  note?: string;
}

function activityOf(record: RunRecord, workdir: string): Step {
  const times = (record.count ?? 1) > 1 ? `${record.count} times` : "";
  const subject = record.argv?.join(" ") ?? within(workdir, record.target ?? "");
  return { label: record.operation, subject, note: [record.status && `status ${record.status}`, times].filter(Boolean).join(", ") };
}

function stepOf(record: RunRecord, workdir: string): Step {
  const action = `${record.operation ?? ""} ${record.target ?? ""}`;
  switch (record.type) {
    case "run_start":
      return { label: "started", tone: "info" };
    case "run_end":
      return { label: "ended", tone: "info", note: `${record.reason ?? ""}, with status ${record.exit_code ?? 0}` };
    case "violation":
      return { label: record.decision === "warn" ? "audited" : "denied", tone: "bad", subject: action, note: record.reason };
    case "decision":
      return { label: record.decision === "allow" ? "allowed" : "held", tone: record.decision === "allow" ? "good" : "warn", subject: action, note: record.reason };
    case "approval":
      return {
        label: record.outcome === "pending" ? "asked" : record.outcome,
        tone: "warn",
        subject: /^Action +(.*)$/m.exec(record.shown ?? "")?.[1],
        note: [record.by && `by ${record.by}`, record.comment].filter(Boolean).join(": "),
      };
    case "policy_reload":
      return { label: "policy", tone: "info", note: record.error ?? "The policy in force changed." };
    case "activity":
      return activityOf(record, workdir);
  }
  return { label: record.type };
}

export function Timeline({ run, query }: { run: RunDetail; query: Route["query"] }): JSX.Element {
  const offset = Number(query.offset) || 0;
  const loaded = useLoaded<{ records: RunRecord[]; total: number }>(withQuery(`runs/${run.key}/timeline`, { offset, limit: pageSize }), { version: run.records });
  return (
    <Await loaded={loaded}>
      {({ records, total }) => (
        <>
          {total === 0 && <Empty title="sandboxd made these changes itself, so there is no timeline" />}
          <ol class="timeline">
            {records.map((record) => {
              const { label, tone, subject, note } = stepOf(record, run.workdir);
              return (
                <li>
                  <span class="muted small figure">+{duration(Math.max(0, Date.parse(record.time) - Date.parse(run.started)))}</span>
                  <span>
                    <Badge tone={tone}>
                      <Text of={label} />
                    </Badge>
                  </span>
                  <span>
                    {subject && <Code of={subject} />}
                    <div class="muted small">
                      <Text of={note} />
                    </div>
                  </span>
                </li>
              );
            })}
          </ol>
          <Pager offset={offset} size={pageSize} total={total} onChange={(next) => setQuery({ offset: next || undefined })} />
        </>
      )}
    </Await>
  );
}
