import type { JSX } from "preact";
import { ago, baseName, dateAndTime, duration, number } from "../format";
import { link } from "../route";
import type { RunSummary } from "../types";
import { Badge } from "../ui/Controls";
import { Code, Text } from "../ui/Text";

export function Outcome({ run }: { run: RunSummary }): JSX.Element {
  if (run.state === "running") return <Badge tone="info">running</Badge>;
  if (run.state === "unfinished") return <Badge tone="warn">no end recorded</Badge>;
  if (run.exit_code === 0) return <Badge tone="good">{run.dry_run ? "dry run" : "ok"}</Badge>;
  return (
    <Badge tone={run.reason === "exited" ? "plain" : "bad"}>
      <Text of={run.reason === "exited" ? `exit ${run.exit_code}` : run.reason?.replace("_", " ")} />
    </Badge>
  );
}

export function RunTable({ runs }: { runs: RunSummary[] }): JSX.Element {
  return (
    <table class="runs">
      <thead>
        <tr>
          <th>Command</th>
          <th class="outcome">Outcome</th>
          <th class="figure">Denied</th>
          <th class="figure wide-only">Changed</th>
          <th class="figure wide-only">Took</th>
          <th class="when wide-only">Started</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr key={run.key}>
            <td>
              <a class="row-link one-line" href={link(`runs/${run.key}`)}>
                <Code of={run.command || run.run_id} />
              </a>
              <div class="muted small one-line">
                <Text of={[run.agent, run.session, baseName(run.workdir), run.task].filter(Boolean).join(" · ")} />
              </div>
            </td>
            <td>
              <Outcome run={run} />
            </td>
            <td class="figure">{run.denials > 0 && <Badge tone="bad">{number(run.denials)}</Badge>}</td>
            <td class="figure wide-only">{run.changes > 0 && number(run.changes)}</td>
            <td class="figure wide-only muted">{run.wall_ms > 0 && duration(run.wall_ms)}</td>
            <td class="when wide-only muted" title={dateAndTime(run.started)}>
              {ago(run.started)}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
