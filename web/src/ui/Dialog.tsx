import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import type { Action } from "../hooks";
import { Failure } from "./States";

interface DialogProps {
  title: ComponentChildren;
  children: ComponentChildren;
  /** The label of the button that Enter presses. */
  confirm: string;
  onConfirm: () => void;
  onClose: () => void;
  action?: Action;
  dangerous?: boolean;
  disabled?: boolean;
  otherButtons?: ComponentChildren;
}

/** The browser's own modal dialog, which traps the focus and closes on Escape. */
export function Dialog({ title, children, confirm, onConfirm, onClose, action, dangerous, disabled, otherButtons }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => {
      if (opener instanceof HTMLElement) setTimeout(() => opener.focus());
    };
  }, []);
  const submit = (event: Event): void => {
    event.preventDefault();
    onConfirm();
  };
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby={titleId}>
      <form onSubmit={submit}>
        <h2 id={titleId}>{title}</h2>
        <div class="dialog-body">
          {children}
          <Failure error={action?.error} />
        </div>
        <footer>
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          {otherButtons}
          <button type="submit" class={dangerous ? "danger" : "primary"} disabled={disabled || action?.busy}>
            {confirm}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
