import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { createDeepAgent, LocalShellBackend } from "deepagents";
import { SandboxdBackend } from "../src/deepagents.js";
import { app, callServer, install, Place } from "./place.js";

type Call = [name: string, args: Record<string, unknown>];

/** Makes one call after another, whatever it is told. */
class ScriptedModel extends BaseChatModel {
  constructor(private readonly calls: Call[]) {
    super({});
  }

  _llmType() {
    return "scripted";
  }

  override bindTools() {
    return this;
  }

  _generate(messages: BaseMessage[]) {
    const step = messages.filter((message) => ToolMessage.isInstance(message)).length;
    const tool_calls = this.calls.slice(step, step + 1).map(([name, args]) => ({ id: `call${step}`, name, args }));
    return Promise.resolve({ generations: [{ text: "", message: new AIMessage({ content: "", tool_calls }) }] });
  }
}

/** Returns what the model was told after each call. */
async function doTask(backend: SandboxdBackend | LocalShellBackend, place: Place): Promise<string[]> {
  const at = (name: string) => `${place.workdir}/${name}`;
  const calls: Call[] = [
    ["edit_file", { file_path: at("app.js"), old_string: "nobody", new_string: "agent" }],
    ["write_file", { file_path: at("docs/notes.md"), content: "It greets.\n" }],
    ["read_file", { file_path: at("app.js") }],
    ["grep", { pattern: "greets", path: at("docs") }],
    ["execute", { command: `${install} >/dev/null && ls node_modules` }],
    ["execute", { command: "node app.js >/dev/null 2>&1 & echo $! >pid" }],
    ["execute", { command: callServer }],
    ["execute", { command: "kill $(cat pid); echo out; echo err >&2; exit 3" }],
    ["execute", { command: `cat ${place.secret}` }],
    ["read_file", { file_path: place.secret }],
    ["write_file", { file_path: `${place.dir}/outside/new.txt`, content: "a" }],
    ["ls", { path: `${place.dir}/outside` }],
  ];
  const agent = createDeepAgent({ model: new ScriptedModel(calls), backend });
  const { messages } = await agent.invoke({ messages: "Make it greet the agent." }, { recursionLimit: 200 });
  return messages.filter((message) => ToolMessage.isInstance(message)).map((message) => message.text.replaceAll(place.dir, ""));
}

test("a whole task goes as on the local backend, but for what is refused, and is undone", async (t) => {
  const unconfined = new Place(t);
  unconfined.project();
  const local = await doTask(await LocalShellBackend.create({ rootDir: unconfined.workdir, inheritEnv: true }), unconfined);

  const place = new Place(t);
  await using backend = await SandboxdBackend.create({ rootDir: place.workdir, policy: place.project() });
  const start = await backend.session.run("true");
  const ours = await doTask(backend, place);

  // deepagents numbers the lines that it reads from any sandbox, and not those from its local backend.
  assert.deepEqual(ours.slice(0, 8).map((told) => told.replace(/^ +\d+\t/gm, "")), local.slice(0, 8));
  assert.match(ours[6] ?? "", /^Hello, agent/);
  assert.match(local.slice(8, 10).join(), /the secret[^]*the secret/);
  assert.doesNotMatch(ours.join(), /the secret/);
  assert.deepEqual(
    ours.slice(8).map((told) => /sandboxd: blocked (\w+ \S+):/.exec(told)?.[1]),
    ["read /outside/secret.txt", "read /outside/secret.txt", "create /outside/new.txt", "read /outside"],
  );

  await backend.session.undo(start.run_id, { since: true });
  assert.equal(place.read("app.js"), app);
  assert.deepEqual(["node_modules", "docs", "../outside/new.txt"].filter((name) => existsSync(`${place.workdir}/${name}`)), []);
});

test("a search that meets a hidden file still gives only matches", async (t) => {
  const place = new Place(t);
  place.write(".env", "KEY=needle\n");
  place.write("a.txt", "a needle\n");
  await using backend = await SandboxdBackend.create({ rootDir: place.workdir, policy: ["strict", "protect-secrets"] });
  assert.deepEqual(await backend.grep("needle"), { matches: [{ path: `${place.workdir}/a.txt`, line: 1, text: "a needle" }] });
  const files = await backend.downloadFiles([".env", "missing", ".", "a.txt"]);
  assert.deepEqual(files.map(({ error }) => error), ["permission_denied", "file_not_found", "is_directory", null]);
});
