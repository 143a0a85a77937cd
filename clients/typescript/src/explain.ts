import type { Ending } from "./types.js";

const mostShown = 5;
const advice = "sandboxd: Trying again will not help. Do without it, or ask the user to allow it.";

/** A tool chooses the names in a violation, and must not be able to add a line of ours. */
function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`);
}

/** Says what was blocked, in words for a model. It is empty if nothing was. */
export function explain(ending: Pick<Ending, "violations" | "background_violations" | "error">): string {
  const blocked = [...ending.violations, ...(ending.background_violations ?? [])].filter(({ decision }) => decision === "deny");
  const lines = blocked.slice(0, mostShown).map(({ operation, target, reason }) => oneLine(`sandboxd: blocked ${operation} ${target}: ${reason}`));
  if (blocked.length > mostShown) lines.push(`sandboxd: and ${blocked.length - mostShown} more`);
  if (blocked.length > 0) lines.push(advice);
  else if (ending.error) lines.push(oneLine(`sandboxd: ${ending.error}`));
  return lines.join("\n");
}
