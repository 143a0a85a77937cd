import type { ComponentChildren, JSX } from "preact";
import { number } from "../format";
import { plain } from "./Text";

export type Tone = "good" | "bad" | "warn" | "info" | "plain";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

interface FieldProps {
  label: string;
  value: string;
  onInput: (value: string) => void;
  placeholder?: string;
  required?: boolean;
  maxLength?: number;
}

export function Field({ label, value, onInput, ...rest }: FieldProps): JSX.Element {
  return (
    <label class="field">
      <span>{label}</span>
      <input type="text" value={value} onInput={(event) => onInput(event.currentTarget.value)} spellcheck={false} autocomplete="off" {...rest} />
    </label>
  );
}

interface ChoiceProps {
  label: string;
  value: string | undefined;
  /** Each is a value, or a value and what to call it. */
  options: (string | [string, string])[];
  onChange: (value: string) => void;
  showLabel?: boolean;
}

export function Choice({ label, value = "", options, onChange, showLabel }: ChoiceProps): JSX.Element {
  const pairs = options.map((option): [string, string] => (typeof option === "string" ? [option, option] : option));
  // A link may name one that is no longer offered.
  if (!pairs.some(([known]) => known === value)) pairs.push([value, value]);
  return (
    <label class="field">
      <span class={showLabel ? "" : "for-readers"}>{label}</span>
      <select value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {pairs.map(([option, name]) => (
          <option value={option}>{plain(name)}</option>
        ))}
      </select>
    </label>
  );
}

interface TabsProps {
  label: string;
  tabs: { id: string; title: string; count?: number }[];
  current: string;
  onChange: (id: string) => void;
}

export function Tabs({ label, tabs, current, onChange }: TabsProps): JSX.Element {
  const move = (event: KeyboardEvent, from: number): void => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const to = (from + step + tabs.length) % tabs.length;
    const sibling = (event.currentTarget as HTMLElement).parentElement?.children[to] as HTMLElement;
    sibling.focus();
    sibling.click();
  };
  return (
    <div class="tabs" role="tablist" aria-label={label}>
      {tabs.map(({ id, title, count }, i) => (
        <button type="button" role="tab" aria-selected={id === current} tabIndex={id === current ? 0 : -1} onClick={() => onChange(id)} onKeyDown={(event) => move(event, i)}>
          {plain(title)} {count !== undefined && <span class="count">{number(count)}</span>}
        </button>
      ))}
    </div>
  );
}

interface PagerProps {
  offset: number;
  size: number;
  total: number;
  onChange: (offset: number) => void;
}

export function Pager({ offset, size, total, onChange }: PagerProps): JSX.Element | null {
  if (total <= size && offset === 0) return null;
  return (
    <div class="pager">
      <span class="muted">
        {number(Math.min(offset + 1, total))}–{number(Math.min(offset + size, total))} of {number(total)}
      </span>
      <button disabled={offset === 0} onClick={() => onChange(Math.max(0, offset - size))}>
        Previous
      </button>
      <button disabled={offset + size >= total} onClick={() => onChange(offset + size)}>
        Next
      </button>
    </div>
  );
}

export function Facts({ of }: { of: [string, ComponentChildren][] }): JSX.Element {
  return (
    <dl class="facts">
      {of
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export function PageHead({ title, about, children }: { title: ComponentChildren; about?: ComponentChildren; children?: ComponentChildren }): JSX.Element {
  return (
    <header class="page-head">
      <div>
        <h1>{title}</h1>
        {about && <p class="muted">{about}</p>}
      </div>
      <div class="buttons">{children}</div>
    </header>
  );
}
