import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call } from "../api";
import { useAction, useLoaded } from "../hooks";
import type { Example, FilledExample } from "../types";
import { Field } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Await } from "../ui/States";

export type Placing = "add" | "replace";

interface ExamplesProps {
  kind: Example["for"];
  onUse: (filled: FilledExample, placing: Placing, example: Example) => Promise<void> | void;
  onClose: () => void;
}

/** Offers the examples, and asks for the values that the chosen one needs. */
export function Examples({ kind, onUse, onClose }: ExamplesProps): JSX.Element {
  const loaded = useLoaded<{ examples: Example[] }>("examples");
  const [chosen, setChosen] = useState<Example | undefined>(undefined);
  const [values, setValues] = useState<Record<string, string>>({});
  const action = useAction();
  const use = (placing: Placing): void =>
    action.run(async () => {
      if (!chosen) return;
      const needed = Object.fromEntries((chosen.values ?? []).map(({ name }) => [name, values[name] ?? ""]));
      await onUse(await call<FilledExample>("POST", `examples/${chosen.id}`, needed), placing, chosen);
      onClose();
    });
  return (
    <Dialog
      title="Examples"
      confirm="Add to the rules"
      disabled={!chosen}
      action={action}
      onConfirm={() => use("add")}
      onClose={onClose}
      otherButtons={<button type="button" disabled={!chosen} onClick={() => use("replace")}>Replace the rules</button>}
    >
      <Await loaded={loaded}>
        {({ examples }) => (
          <div class="options" role="radiogroup" aria-label="Example">
            {examples
              .filter((example) => example.for === kind)
              .map((example) => (
                <label class="option">
                  <input type="radio" name="example" checked={example.id === chosen?.id} onChange={() => setChosen(example)} />
                  <span>
                    <strong>{example.title}</strong>
                    <span class="muted small">{example.description}</span>
                  </span>
                </label>
              ))}
          </div>
        )}
      </Await>
      {chosen?.values?.map(({ name, label, placeholder }) => (
        <Field key={name} label={label} placeholder={placeholder} required value={values[name] ?? ""} onInput={(value) => setValues({ ...values, [name]: value })} />
      ))}
    </Dialog>
  );
}
