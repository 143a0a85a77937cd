import type { JSX } from "preact";
import { ago, dateAndTime } from "../format";
import { useLoaded, useTicks } from "../hooks";
import type { ConsoleChange } from "../types";
import { Code, plain, Text } from "../ui/Text";

/** What people have changed through the console. */
export function History(): JSX.Element | null {
  const changes = useLoaded<{ changes: ConsoleChange[] }>("changes", { version: useTicks(5000) }).data?.changes;
  if (!changes?.length) return null;
  return (
    <section class="card rows" aria-label="Changes made in the console">
      <h2>Changes made in the console</h2>
      {changes.slice(0, 20).map(({ time, by, action, target, detail }) => (
        <div class="row">
          <span class="grow">
            <strong>
              <Text of={by} />
            </strong>{" "}
            <Text of={action} /> <Code of={target} />
            <div class="muted small one-line" title={plain(detail?.replaceAll("\n", " ") ?? "")}>
              <Text of={detail?.replaceAll("\n", " ")} />
            </div>
          </span>
          <span class="muted small" title={dateAndTime(time)}>
            {ago(time)}
          </span>
        </div>
      ))}
    </section>
  );
}
