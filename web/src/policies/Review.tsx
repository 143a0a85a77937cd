import type { JSX } from "preact";
import type { Difference, Report } from "../types";
import { Diff } from "../ui/Diff";
import { Code, Text } from "../ui/Text";

function Differences({ title, tone, list }: { title: string; tone: string; list: Difference[] }): JSX.Element | null {
  if (list.length === 0) return null;
  return (
    <section class={`notice ${tone}`} aria-label={title}>
      <div>
        <strong>{title}</strong>
        <ul>
          {list.map(({ section, allows }) => (
            <li>
              <Text of={allows} /> <span class="muted small">{section}</span>
            </li>
          ))}
        </ul>
      </div>
    </section>
  );
}

/** What saving a draft would do. */
export function Review({ report }: { report: Report }): JSX.Element {
  if (!report.valid) {
    return (
      <div class="notice bad" role="alert">
        <div>
          The policy would not load: <Code of={report.errors[0]?.message} />
        </div>
      </div>
    );
  }
  return (
    <>
      {report.stale && <div class="notice bad">The file has changed since you opened it, so saving will be refused. Copy what you need, and discard your changes to see the new text.</div>}
      <Differences title="Gets wider" tone="warn" list={report.wider} />
      <Differences title="Gets narrower" tone="good" list={report.narrower} />
      {report.wider.length + report.narrower.length === 0 && <div class="notice good">What the policy allows does not change.</div>}
      {report.patch && <Diff text={report.patch} />}
    </>
  );
}
