import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { type Model, type ModelRequest, type ModelResponse, Runner, setTracingDisabled, Usage } from "@openai/agents";
import { file, Manifest, SandboxAgent, type SandboxRunConfig } from "@openai/agents/sandbox";
import { UnixLocalSandboxClient } from "@openai/agents/sandbox/local";
import { SandboxdSandboxClient } from "../src/openai-agents.js";
import { app, callServer, install, Place } from "./place.js";

setTracingDisabled(true);

type Call = [name: string, args: Record<string, unknown>];

/** Makes one call after another, and keeps what it is told. The SDK goes by the name to offer apply_patch as a function. */
class ScriptedChatCompletions implements Model {
  readonly told: string[] = [];
  #step = 0;

  constructor(private readonly calls: Call[]) {}

  getResponse({ input }: ModelRequest): Promise<ModelResponse> {
    const last = input.at(-1);
    if (typeof last === "object" && last.type === "function_call_result") {
      // The first two lines are a random id and the time that it took.
      this.told.push(JSON.stringify(last.output).replace(/Chunk ID: \w+\\nWall time: [\d.]+ seconds\\n/, ""));
    }
    const call = this.calls[this.#step++];
    const output: ModelResponse["output"] = call
      ? [{ type: "function_call", callId: `call${this.#step}`, name: call[0], arguments: JSON.stringify(call[1]), status: "completed" }]
      : [{ type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text: "Done." }] }];
    return Promise.resolve({ usage: new Usage(), output });
  }

  getStreamedResponse(): never {
    throw new Error("not streamed");
  }
}

async function converse(sandbox: SandboxRunConfig, calls: Call[]): Promise<string[]> {
  const model = new ScriptedChatCompletions(calls);
  await new Runner().run(new SandboxAgent({ name: "coder", model }), "Make it greet the agent.", { sandbox, maxTurns: 50 });
  return model.told;
}

const patch = (...lines: string[]): Call => ["apply_patch", { patch: ["*** Begin Patch", ...lines, "*** End Patch"].join("\n") }];
const exec = (cmd: string, more = {}): Call => ["exec_command", { cmd, login: false, yield_time_ms: 60_000, ...more }];

function task(place: Place): Call[] {
  return [
    patch("*** Update File: app.js", "@@", '-const name = "nobody";', '+const name = "agent";'),
    patch("*** Add File: docs/notes.md", "+It greets."),
    exec("pwd; cat /workspace/docs/notes.md", { workdir: "docs" }),
    exec(`${install} >/dev/null && ls node_modules`),
    exec("exec node app.js", { yield_time_ms: 250 }),
    exec(callServer),
    exec("read name; echo hello $name >&2; exit 3", { yield_time_ms: 250 }),
    exec(`cat ${place.secret}`),
    exec(`ln -s ${place.secret} link`),
    patch("*** Update File: link", "@@", "-the secret", "+gone"),
  ];
}

function manifestOf(place: Place): Manifest {
  const names = ["package.json", "app.js", "greeter/package.json", "greeter/index.js"];
  const entries = Object.fromEntries(names.map((name) => [name, file({ content: place.read(name) })]));
  return new Manifest({ entries, environment: { PATH: process.env.PATH ?? "" } });
}

test("changing the client changes only what is refused", async (t) => {
  const place = new Place(t);
  const policy = place.project();
  const manifest = manifestOf(place);
  const local = await converse({ client: new UnixLocalSandboxClient(), manifest }, task(place).slice(0, 8));
  const ours = await converse({ client: new SandboxdSandboxClient({ policy }), manifest }, task(place));

  const withoutIds = (told: string[]) => told.slice(0, 7).map((text) => text.replace(/session ID \d+/, "session ID"));
  assert.deepEqual(withoutIds(ours), withoutIds(local));
  assert.match(ours[5] ?? "", /Hello, agent/);
  assert.match(local[7] ?? "", /the secret/);
  assert.match(ours[7] ?? "", /Permission denied.*sandboxd: blocked read \S+secret.txt/);
  assert.match(ours[9] ?? "", /sandboxd: blocked read \S+secret.txt/);
  assert.equal(place.read(place.secret), "the secret\n");
});

test("a task in a project's own directory is undone", async (t) => {
  const place = new Place(t);
  const session = await new SandboxdSandboxClient({ policy: place.project(), workdir: place.workdir }).create();
  const start = await session.sandboxd.run("true");
  assert.match((await converse({ session }, task(place)))[5] ?? "", /Hello, agent/);
  await session.stop();

  await session.sandboxd.undo(start.run_id, { since: true });
  await session.close();
  assert.equal(place.read("app.js"), app);
  assert.deepEqual(["node_modules", "docs", "link"].filter((name) => existsSync(`${place.workdir}/${name}`)), []);
});

test("the session's own calls answer as the local one's do", async (t) => {
  const place = new Place(t);
  place.project();
  const answers = [];
  for (const client of [new UnixLocalSandboxClient(), new SandboxdSandboxClient()]) {
    const session = await client.create(manifestOf(place));
    const { sessionId = 0 } = await session.exec({ cmd: "read name; echo hello $name", login: false, yieldTimeMs: 100 });
    const typed = await session.writeStdin({ sessionId, chars: "you\n", yieldTimeMs: 60_000 });
    const { stdout, stderr, exitCode } = await session.exec({ cmd: "echo out; echo err >&2; exit 3", login: false });
    await session.createEditor().updateFile({ type: "update_file", path: "app.js", moveTo: "src/app.js", diff: '@@\n-const name = "nobody";\n+const name = "";' });
    answers.push({
      typed: typed.split("\n").slice(2),
      ran: { stdout, stderr, exitCode },
      terminal: (await session.exec({ cmd: "test -t 0", tty: true, login: false })).exitCode,
      listed: (await session.listDir({ path: "/workspace/greeter" })).sort((a, b) => a.name.localeCompare(b.name)),
      read: Buffer.from(await session.readFile({ path: "src/app.js", maxBytes: 50 })).toString(),
      exist: [await session.pathExists("app.js"), await session.directoryExists("src"), await session.directoryExists("package.json")],
      port: await session.resolveExposedPort(8080),
    });
    await session.close();
    assert.equal(existsSync(session.state.workspaceRootPath), false);
  }
  assert.deepEqual(answers[1], answers[0]);
});
