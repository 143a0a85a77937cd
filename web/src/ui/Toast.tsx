import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Text } from "./Text";

const eventName = "sandboxd-toast";
const shownFor = 5000;

/** Says that something has been done. */
export function toast(text: string): void {
  dispatchEvent(new CustomEvent(eventName, { detail: text }));
}

export function Toast(): JSX.Element {
  const [text, setText] = useState("");
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const show = (event: Event): void => {
      setText((event as CustomEvent<string>).detail);
      clearTimeout(timer);
      timer = setTimeout(() => setText(""), shownFor);
    };
    addEventListener(eventName, show);
    return () => removeEventListener(eventName, show);
  }, []);
  return (
    <div aria-live="polite">
      {text && (
        <div class="toast">
          <Text of={text} />
        </div>
      )}
    </div>
  );
}
