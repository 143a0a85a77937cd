import type { JSX } from "preact";
import { baseName, counted } from "../format";
import type { Loaded } from "../hooks";
import type { Problem, Report } from "../types";
import type { Marked } from "../ui/CodeEditor";
import { Badge } from "../ui/Controls";
import { Failure } from "../ui/States";
import { Text } from "../ui/Text";

export function marksOf(report: Report | undefined): Marked[] {
  return [
    ...(report?.errors ?? []).map((problem): Marked => ({ problem, severity: "error" })),
    ...(report?.warnings ?? []).map((problem): Marked => ({ problem, severity: "warning" })),
  ];
}

function summary({ rules: { paths, endpoints, cedar } }: Report): string {
  if (paths + endpoints === 0) return counted(cedar, "rule");
  return `${counted(paths + endpoints + cedar, "rule")}: ${counted(paths, "path")}, ${counted(endpoints, "endpoint")}, ${cedar} in Cedar`;
}

/** Says whether the text is valid as it is typed, and leads to each problem. */
export function Status({ checked, onProblem }: { checked: Loaded<Report>; onProblem: (problem: Problem) => void }): JSX.Element {
  const report = checked.data;
  return (
    <div class="status" role="status" aria-label="Check" aria-busy={checked.outdated}>
      <Failure error={checked.error} retry={checked.reload} />
      {report?.valid && (
        <div>
          <Badge tone="good">Valid</Badge> <span class="muted">{summary(report)}</span>
        </div>
      )}
      {marksOf(report).map(({ problem, severity }) => (
        <button class="problem" onClick={() => onProblem(problem)}>
          <Badge tone={severity === "error" ? "bad" : "warn"}>{severity === "error" ? "Error" : "Warning"}</Badge>
          <span>
            {problem.line ? <strong><Text of={`${baseName(problem.file ?? "")}, line ${problem.line}: `} /></strong> : null}
            <Text of={problem.hint ? `${problem.message} (${problem.hint})` : problem.message} />
          </span>
        </button>
      ))}
    </div>
  );
}
