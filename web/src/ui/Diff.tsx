import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { number } from "../format";
import { Text } from "./Text";

const linesAtATime = 600;

function kindOf(line: string, inHunk: boolean): string {
  if (line.startsWith("@@")) return "hunk";
  if (!inHunk) return "";
  if (line.startsWith("+")) return "added";
  return line.startsWith("-") ? "removed" : "";
}

/** Shows text line by line, and colours those that are part of a patch. */
export function Diff({ text, withoutHeader }: { text: string; withoutHeader?: boolean }): JSX.Element {
  const [shown, setShown] = useState(linesAtATime);
  let inHunk = false;
  let lines = text
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => {
      inHunk = line.startsWith("@@") || (inHunk && /^[-+ \\]/.test(line));
      return { line, kind: kindOf(line, inHunk), inHunk };
    });
  if (withoutHeader) {
    lines = lines.filter(({ line, inHunk }) => inHunk || !/^(diff --git|index|---|\+\+\+) /.test(line));
  }
  return (
    <div class="diff">
      <pre tabIndex={0}>
        {lines.slice(0, shown).map(({ line, kind }) => (
          <div class={kind}>
            <Text of={line || " "} lines />
          </div>
        ))}
      </pre>
      {lines.length > shown && (
        <button class="more" onClick={() => setShown(shown + 4 * linesAtATime)}>
          Show more: {number(lines.length - shown)} lines are not shown yet
        </button>
      )}
    </div>
  );
}
