import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useLoaded } from "../hooks";
import type { Answer, Draft } from "../types";
import { Badge, Choice, Field, Tabs, type Tone } from "../ui/Controls";
import { Failure } from "../ui/States";
import { Code, Text } from "../ui/Text";

type Values = Record<string, string | undefined>;

const kinds = [
  { id: "host", title: "Test a host" },
  { id: "call", title: "Test a call" },
  { id: "file", title: "Test a file" },
];
const methods = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const tones: Record<string, Tone> = { allow: "good", deny: "bad" };

/** The same shape as an item of a test file, or undefined while the form lacks its subject. */
function questionOf(kind: string, v: Values): Record<string, unknown> | undefined {
  const optional = (text: string | undefined): string | undefined => text?.trim() || undefined;
  if (kind === "file") return optional(v.file) ? { [v.operation ?? "read"]: optional(v.file) } : undefined;
  if (kind === "host") {
    const [, host, port] = /^(?:\w+:\/\/)?(.*?)(?::(\d+))?\/?$/.exec(v.host?.trim() ?? "") ?? [];
    const request = v.method ? { method: v.method, path: optional(v.path) ?? "/" } : {};
    return host ? { host, port: Number(port ?? 443), binary: optional(v.binary), ...request } : undefined;
  }
  const caller = { server: optional(v.server), act: optional(v.act) };
  if (v.verb) return optional(v.url) ? { ...caller, method: v.verb, url: optional(v.url) } : undefined;
  return optional(v.tool) ? { ...caller, tool: optional(v.tool), args: argumentsOf(v.args) } : undefined;
}

/** Text that is not JSON goes as it is, and the answer says what is wrong with it. */
function argumentsOf(text: string | undefined): unknown {
  try {
    return JSON.parse(text?.trim() || "{}");
  } catch {
    return text;
  }
}

/** Answers from the text as it stands, and again as that is edited. */
export function Tester({ draft }: { draft: Draft }): JSX.Element {
  const [kind, setKind] = useState("host");
  const [values, setValues] = useState<Values>({});
  const question = questionOf(kind, values);
  const tested = useLoaded<{ tests: Answer[] }>(question && "policy/test", { body: { draft, file: { tests: [question] } } });
  const answer = question && tested.data?.tests[0];

  const set = (name: string) => (value: string) => setValues((old) => ({ ...old, [name]: value }));
  const field = (name: string, label: string, placeholder: string): JSX.Element => <Field key={name} label={label} placeholder={placeholder} value={values[name] ?? ""} onInput={set(name)} />;
  return (
    <section class="card tester" aria-label="Try the policy">
      <Tabs label="What to test" tabs={kinds} current={kind} onChange={setKind} />
      <div class="padded" role="tabpanel">
        {kind === "host" && (
          <>
            {field("host", "Host", "api.example.com:443")}
            {field("binary", "Program", "any that is listed")}
            <Choice label="Request" showLabel value={values.method} onChange={set("method")} options={[["", "Only the connection"], ...methods]} />
            {values.method && field("path", "Path", "/")}
          </>
        )}
        {kind === "call" && (
          <>
            <Choice label="Kind" showLabel value={values.verb} onChange={set("verb")} options={[["", "A tool"], ...methods.map((method): [string, string] => [method, `A ${method} request`])]} />
            {field("server", "Server", values.verb ? "its name under tool_policy.servers" : "none, for a named tool")}
            {values.verb ? field("url", "URL", "/tickets/7") : [field("tool", "Tool", "delete_branch"), field("args", "Arguments", '{"name": "main"}')]}
            {field("act", "Started by", "you")}
          </>
        )}
        {kind === "file" && (
          <>
            {field("file", "File", "~/.ssh/id_ed25519")}
            <Choice label="Access" showLabel value={values.operation ?? "read"} onChange={set("operation")} options={[["read", "Read"], ["write", "Write"], ["exec", "Run"]]} />
          </>
        )}
        <div class="answer" role="status" aria-label="Answer" aria-busy={question && tested.outdated}>
          {question ? <Failure error={tested.error} /> : <span class="muted small">The answer comes from the text as it stands, saved or not. Nothing is run or dialled.</span>}
          {answer && (
            <>
              <Badge tone={tones[answer.decision] ?? "warn"}>{answer.decision.replace("_", " ")}</Badge> <Code of={answer.target} />
              <p>
                <Text of={answer.reason} />
              </p>
              <div class="muted small">
                <Text of={answer.policies?.length ? `Rule: ${answer.policies.join(", ")}` : "No rule matched."} />
              </div>
            </>
          )}
        </div>
      </div>
    </section>
  );
}
