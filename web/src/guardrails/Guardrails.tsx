import type { JSX } from "preact";
import { withQuery } from "../api";
import { counted } from "../format";
import { useLive, useLoaded } from "../hooks";
import { link, type Route, setQuery } from "../route";
import type { Guardrail } from "../types";
import { Badge, Choice, PageHead } from "../ui/Controls";
import { Await, Empty } from "../ui/States";
import { Text } from "../ui/Text";
import { GuardrailEditor } from "./GuardrailEditor";

interface Listed {
  workdir: string;
  workdirs: string[];
  guardrails: Guardrail[];
}

const owners = { organisation: "organisation", workspace: "workspace", above: "a directory above" };

export function Guardrails({ query }: { query: Route["query"] }): JSX.Element {
  const { about } = useLive();
  const loaded = useLoaded<Listed>(withQuery("guardrails", { workdir: query.workdir }));
  const linkTo = (file: string): string => link("guardrails", { workdir: query.workdir, file });
  const done = (file: string | undefined): void => {
    setQuery({ file });
    loaded.reload();
  };
  return (
    <>
      <PageHead title="Guardrails" about="What is forbidden in a workspace, whatever a policy says.">
        {loaded.data && <Choice label="Workspace" value={loaded.data.workdir} options={loaded.data.workdirs} onChange={(workdir) => setQuery({ workdir, file: undefined })} />}
        {!about.read_only && <a class="button" href={linkTo("new")}>New guardrail</a>}
      </PageHead>
      <Await loaded={loaded}>
        {({ workdir, guardrails }) => {
          const open = query.file === "new" ? undefined : (guardrails.find(({ path }) => path === query.file) ?? guardrails[0]);
          if (!open && query.file !== "new") {
            return (
              <section class="card">
                <Empty title="This workspace has no guardrails">
                  <p>Start a new one from an example, such as no merging or read-only HTTP.</p>
                </Empty>
              </section>
            );
          }
          return (
            <div class="list-and-item">
              <nav class="card rows" aria-label="Guardrails">
                {guardrails.length === 0 && <div class="row muted">None yet.</div>}
                {guardrails.map(({ path, name, owner, rules, error }) => (
                  <a class="row" href={linkTo(path)} aria-current={path === open?.path}>
                    <span class="grow">
                      <Text of={name} />
                      <div class="muted small">{error ? <Badge tone="bad">stops every run</Badge> : counted(rules, "rule")}</div>
                    </span>
                    <Badge tone={owner === "workspace" ? "plain" : "info"}>{owners[owner]}</Badge>
                  </a>
                ))}
              </nav>
              <GuardrailEditor key={open?.path ?? workdir} workdir={workdir} saved={open} onDone={done} />
            </div>
          );
        }}
      </Await>
    </>
  );
}
