import { StreamLanguage } from "@codemirror/language";

const tokens: [RegExp, string][] = [
  [/^\/\/.*/, "comment"],
  [/^"(?:[^"\\]|\\.)*"?/, "string"],
  [/^@\w+/, "meta"],
  [/^(?:permit|forbid|when|unless|if|then|else|in|is|has|like)\b/, "keyword"],
  [/^(?:principal|action|resource|context)\b/, "propertyName"],
  [/^(?:true|false|\d+)\b/, "number"],
  [/^[A-Z]\w*/, "typeName"],
];

/** Enough of Cedar to colour it. The server is the one that parses it. */
export const cedar = StreamLanguage.define({
  languageData: { commentTokens: { line: "//" } },
  token(stream): string | null {
    const found = tokens.find(([pattern]) => stream.match(pattern));
    if (!found && !stream.match(/^\w+/)) stream.next();
    return found ? found[1] : null;
  },
});
