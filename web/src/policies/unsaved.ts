import { useState } from "preact/hooks";

// Text that has not been saved outlives its editor, so that a look at another page loses nothing.
const unsaved = new Map<string, unknown>();

addEventListener("beforeunload", (event) => {
  if (unsaved.size > 0) event.preventDefault();
});

/** Holds what has been typed for a file, or undefined while that is as it was saved. */
export function useUnsaved<T>(path: string): [T | undefined, (next: T | undefined) => void] {
  const [, render] = useState(0);
  const set = (next: T | undefined): void => {
    if (next === undefined) unsaved.delete(path);
    else unsaved.set(path, next);
    render((n) => n + 1);
  };
  return [unsaved.get(path) as T | undefined, set];
}
