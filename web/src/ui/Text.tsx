// Paths, arguments and diffs come from a hostile tool. Markup is no danger, as they are only
// ever text nodes. But a character that reverses or hides its neighbours could make a person
// approve something other than what they read, so each of those is shown by its number.
import type { JSX } from "preact";

/** Controls, format and direction marks, separators, and the fillers and selectors that draw nothing. */
export const unseen = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

function numberOf(character: string): string {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/** For where only a string will do, as in an option or a tooltip. */
export function plain(text: string): string {
  return text.replace(unseen, (character) => `⟨${numberOf(character)}⟩`);
}

interface TextProps {
  of: string | undefined;
  /** Keeps line breaks and tabs as they are. */
  lines?: boolean;
}

export function Text({ of, lines }: TextProps): JSX.Element {
  const text = String(of ?? ""); // a file of records can have any type in any field
  const parts: (string | JSX.Element)[] = [];
  let done = 0;
  for (const { 0: character, index } of text.matchAll(unseen)) {
    if (lines && (character === "\n" || character === "\t")) continue;
    parts.push(text.slice(done, index), <span class="unseen">{numberOf(character)}</span>);
    done = index + character.length;
  }
  // Isolated, so that right-to-left letters cannot reorder the words around them.
  return (
    <bdi dir="ltr">
      {parts}
      {text.slice(done)}
    </bdi>
  );
}

export function Code({ of }: { of: string | undefined }): JSX.Element {
  return (
    <code>
      <Text of={of} />
    </code>
  );
}
