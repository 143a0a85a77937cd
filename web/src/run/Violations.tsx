import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { number } from "../format";
import { useLive } from "../hooks";
import type { RunDetail } from "../types";
import { Badge } from "../ui/Controls";
import { Empty } from "../ui/States";
import { Code, Text } from "../ui/Text";
import { Allow } from "./Allow";

export function Violations({ run, liveSession }: { run: RunDetail; liveSession: string | undefined }): JSX.Element {
  const readOnly = useLive().about.read_only;
  const [fix, setFix] = useState<string | undefined>(undefined);
  if (run.violations.length === 0) return <Empty title="Nothing was refused" />;
  return (
    <div class="rows">
      {run.violations.map((violation) => {
        const repeats = run.end?.repeats?.[violation.seq];
        const origin = [violation.binary && `by ${violation.binary}`, violation.policies?.length && `rule ${violation.policies.join(", ")}`, repeats && `${number(repeats)} times`];
        return (
          <article class="row top" key={violation.seq}>
            <Badge tone={violation.decision === "warn" ? "warn" : "bad"}>
              <Text of={violation.operation} />
            </Badge>
            <div class="grow">
              <Code of={violation.target} />
              <p>
                <Text of={violation.reason} />
              </p>
              <div class="muted small">
                <Text of={origin.filter(Boolean).join(" · ")} />
              </div>
            </div>
            {violation.fix && !readOnly && <button onClick={() => setFix(violation.fix)}>Allow…</button>}
          </article>
        );
      })}
      {run.denials > run.violations.length && <div class="row muted">The timeline has the rest of its {number(run.denials)} denials.</div>}
      {fix && <Allow run={run} fix={fix} liveSession={liveSession} onClose={() => setFix(undefined)} />}
    </div>
  );
}
