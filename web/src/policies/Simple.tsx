import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useLoaded } from "../hooks";
import type { Preset } from "../types";
import { Field } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Await } from "../ui/States";
import { Text } from "../ui/Text";

/** Each part is YAML. The server makes the change, and keeps the file's comments. */
export interface Edit {
  add?: string;
  remove?: string;
}

interface CommonRule {
  title: string;
  about: string;
  section?: string;
  key: string;
  value: string | number | boolean;
  /** Any value counts as ticked, and not only this one. */
  anyValue?: boolean;
}

const commonRules: CommonRule[] = [
  { title: "Ask instead of failing", about: "A host or file that no rule grants waits for a person", key: "on_violation", value: "ask" },
  { title: "Approve each command", about: "Commands and writing requests wait for a person", section: "approvals", key: "mode", value: "ask_writes" },
  { title: "Limit time", about: "A command is ended when it takes too long", section: "limits", key: "timeout", value: "10m", anyValue: true },
  { title: "Limit memory", about: "All its processes together", section: "limits", key: "memory", value: "4GiB", anyValue: true },
  { title: "Limit processes", about: "A fork bomb stops here", section: "limits", key: "pids", value: 1024, anyValue: true },
  { title: "No shell", about: "Programs can be started only directly", section: "exec", key: "shell", value: false },
];

const groups = [
  { kinds: ["source"], title: "Sources", about: "Where it may download from." },
  { kinds: ["toolchain"], title: "Toolchains", about: "Compilers and runtimes outside the system's directories, with their caches." },
  { kinds: ["protection"], title: "Protection", about: "Git, secrets and keys." },
  { kinds: ["base", "profile", "agent"], title: "Starting points", about: "Whole sets of rules. Without one, strict applies." },
];

interface OptionProps {
  title: string;
  about: string;
  checked: boolean;
  disabled: boolean;
  onChange: () => void;
}

function Option({ title, about, checked, disabled, onChange }: OptionProps): JSX.Element {
  // The file decides whether it is ticked, so the click itself changes nothing.
  const click = (event: Event): void => {
    event.preventDefault();
    if (!disabled) onChange();
  };
  return (
    <label class="option">
      <input type="checkbox" checked={checked} aria-disabled={disabled} onClick={click} />
      <span>
        <strong>
          <Text of={title} />
        </strong>
        <span class="muted small">{about}</span>
      </span>
    </label>
  );
}

function Parameters({ preset, onAdd, onClose }: { preset: Preset; onAdd: (reference: string) => void; onClose: () => void }): JSX.Element {
  const [values, setValues] = useState<Record<string, string>>({});
  const add = (): void => {
    const given = Object.entries(values).filter(([, value]) => value.trim() !== "");
    onAdd(given.length > 0 ? `${preset.name}:${given.map(([name, value]) => `${name}=${value.trim()}`).join(",")}` : preset.name);
    onClose();
  };
  return (
    <Dialog title={preset.description} confirm="Add" onConfirm={add} onClose={onClose}>
      {preset.parameters.map(({ name, type, required, client, env, default: usual }) => (
        <Field
          label={`${name} (${type})`}
          required={required && !client && !env && !usual}
          placeholder={client ? `from your ${client} settings` : (usual ?? (env && `from $${env}`))}
          value={values[name] ?? ""}
          onInput={(value) => setValues({ ...values, [name]: value })}
        />
      ))}
    </Dialog>
  );
}

function ruleEdit({ section, key, value }: CommonRule): string {
  return section ? `${section}:\n  ${key}: ${value}` : `${key}: ${value}`;
}

const presetEdit = (references: string[]): string => `presets: [${references.map((text) => (/^[\w-]+$/.test(text) ? text : JSON.stringify(text))).join(", ")}]`;

export function Simple({ document, disabled, onEdit }: { document: Record<string, unknown>; disabled: boolean; onEdit: (edit: Edit) => void }): JSX.Element {
  const loaded = useLoaded<{ presets: Preset[] }>("presets");
  const [filling, setFilling] = useState<Preset | undefined>(undefined);
  const references = Array.isArray(document.presets) ? document.presets.map(String) : [];

  const ruleOption = (rule: CommonRule): JSX.Element => {
    const section = (rule.section ? document[rule.section] : document) as Record<string, string | number | boolean | undefined> | null | undefined;
    const value = section?.[rule.key];
    const checked = rule.anyValue ? value !== undefined : value === rule.value;
    const title = rule.anyValue ? `${rule.title}: ${value ?? rule.value}` : rule.title;
    return <Option title={title} about={rule.about} checked={checked} disabled={disabled} onChange={() => onEdit({ [checked ? "remove" : "add"]: ruleEdit(rule) })} />;
  };
  const presetOption = (preset: Preset): JSX.Element => {
    const own = references.filter((reference) => reference.split(":")[0] === preset.name);
    const toggle = (): void => {
      if (own.length > 0) onEdit({ remove: presetEdit(own) });
      else if (preset.kind === "source" && preset.parameters.length > 0) setFilling(preset);
      else onEdit({ add: presetEdit([preset.name]) });
    };
    return <Option title={own.join(" and ") || preset.name} about={preset.description} checked={own.length > 0} disabled={disabled} onChange={toggle} />;
  };

  return (
    <div class="simple">
      <fieldset>
        <legend>Common rules</legend>
        <div class="options">{commonRules.map(ruleOption)}</div>
      </fieldset>
      <Await loaded={loaded}>
        {({ presets }) =>
          groups.map(({ kinds, title, about }) => (
            <fieldset>
              <legend>
                {title} <span class="muted small">{about}</span>
              </legend>
              <div class="options">{presets.filter(({ kind }) => kinds.includes(kind)).map(presetOption)}</div>
            </fieldset>
          ))
        }
      </Await>
      {filling && <Parameters preset={filling} onAdd={(reference) => onEdit({ add: presetEdit([reference]) })} onClose={() => setFilling(undefined)} />}
    </div>
  );
}
