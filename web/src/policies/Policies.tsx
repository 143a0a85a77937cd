import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../api";
import { within } from "../format";
import { useLive, useLoaded } from "../hooks";
import { link, type Route } from "../route";
import type { Draft, ListedPolicy } from "../types";
import { Choice, Field, PageHead } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Await, Empty } from "../ui/States";
import { Code } from "../ui/Text";
import { PolicyEditor } from "./PolicyEditor";

function NewPolicy({ directory, onClose }: { directory: string; onClose: () => void }): JSX.Element {
  const [name, setName] = useState("");
  const open = (): void => {
    location.hash = link("policies", { file: `${directory}/${name.trim().replace(/\.ya?ml$/i, "")}.yaml` });
    onClose();
  };
  return (
    <Dialog title="New policy" confirm="Start" onConfirm={open} onClose={onClose}>
      <Field label="Name" placeholder="agent" required value={name} onInput={setName} />
      <p class="muted">
        When you save it, it goes in <Code of={directory} />.
      </p>
    </Dialog>
  );
}

function Opened({ file, view, onSaved }: { file: string; view: string; onSaved: () => void }): JSX.Element {
  const loaded = useLoaded<Draft>(withQuery("policy", { file }));
  const reload = (): void => {
    loaded.reload();
    onSaved();
  };
  return <Await loaded={loaded}>{(saved) => <PolicyEditor saved={saved} view={view} onSaved={reload} />}</Await>;
}

export function Policies({ query }: { query: Route["query"] }): JSX.Element {
  const { about } = useLive();
  const listed = useLoaded<{ policies: ListedPolicy[] }>("policies");
  const [naming, setNaming] = useState(false);
  const policies = listed.data?.policies ?? [];
  const file = query.file ?? policies[0]?.path;
  const nameOf = ({ path, valid, writable }: ListedPolicy): string => within(about.policies_dir, path) + (valid ? "" : " (does not load)") + (writable ? "" : " (read-only)");
  const options = policies.map((policy): [string, string] => [policy.path, nameOf(policy)]);
  return (
    <>
      <PageHead title="Policies" about={file ? <Code of={file} /> : "What each agent may read, write, run and reach."}>
        {file && <Choice label="Policy" value={file} options={options} onChange={(chosen) => (location.hash = link("policies", { file: chosen, view: query.view }))} />}
        {!about.read_only && <button onClick={() => setNaming(true)}>New policy</button>}
      </PageHead>
      <Await loaded={listed}>
        {() =>
          file ? (
            <Opened key={file} file={file} view={query.view ?? "simple"} onSaved={listed.reload} />
          ) : (
            <section class="card">
              <Empty title="No policy file is known yet">
                <p>
                  The files that your runs use appear here. Start a new one, or point the console at yours with <code>--policies DIR</code>.
                </p>
              </Empty>
            </section>
          )
        }
      </Await>
      {naming && <NewPolicy directory={about.policies_dir} onClose={() => setNaming(false)} />}
    </>
  );
}
