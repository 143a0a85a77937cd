import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { ConflictError, ConnectionError, DeniedError, explain, NotFoundError, openSession } from "../src/index.js";
import { packageDir, Place } from "./place.js";

async function eventually(holds: () => boolean | Promise<boolean>) {
  while (!(await holds())) await setTimeout(20);
}

test("a command is confined, and its denial explained", async (t) => {
  const { workdir, secret } = new Place(t);
  await using session = await openSession({ workdir });
  await session.run("mkdir sub; cd sub; export WHO=world");
  const allowed = await session.run("echo $WHO $PWD $EXTRA; cat", { stdin: "in", env: { EXTRA: "!" } });
  assert.deepEqual([allowed.stdout, allowed.violations, explain(allowed)], [`world ${workdir}/sub !\nin`, [], ""]);

  const refused = await session.run(["cat", secret]);
  assert.deepEqual([refused.stdout, refused.violations[0]?.target], ["", secret]);
  assert.match(explain(refused), /^sandboxd: blocked read .*secret.txt: .*\nsandboxd: Trying again/);
  assert.equal((await session.run("sleep 60", { timeoutMs: 100 })).reason, "timeout");
});

test("files and output are exact bytes, and errors have types", async (t) => {
  const { workdir, secret } = new Place(t);
  await using session = await openSession({ workdir });
  const bytes = Buffer.from([0, 255, 10, 200]);
  await session.writeFile("a dir/é&?.bin", bytes);
  assert.deepEqual(await session.readFile("a dir/é&?.bin"), bytes);
  const streamed: Uint8Array[] = [];
  for await (const event of session.stream("cat a*/*")) if (event.type === "stdout") streamed.push(event.bytes);
  assert.deepEqual(Buffer.concat(streamed), bytes);

  await assert.rejects(session.readFile("missing"), NotFoundError);
  await assert.rejects(session.writeFile(secret, ""), (error) => error instanceof DeniedError && error.violation.target === secret);
  await assert.rejects(openSession({ workdir, binary: "/no/such/program" }), ConnectionError);
  await assert.rejects(openSession({ workdir, policy: "strcit" }), { code: "invalid_policy", message: /did you mean "strict"/ });
});

test("a terminal in the background takes input", async (t) => {
  await using session = await openSession({ workdir: new Place(t).workdir });
  const command = await session.start("read name; stty size; echo hello $name; cat", { tty: true });
  await command.resize({ rows: 30, columns: 100 });
  await command.write("you\n");
  await command.closeInput();
  let output = "";
  for await (const part of command.follow()) output += part.data;
  assert.match(output, /30 100\r\nhello you/);
  assert.equal((await command.wait()).exit_code, 0);

  const sleeper = await session.start(["sleep", "60"]);
  await sleeper.kill();
  assert.equal((await sleeper.wait()).reason, "signaled");
});

test("a change is shown and undone", async (t) => {
  const place = new Place(t);
  place.write("a.txt", "one\n");
  await using session = await openSession({ workdir: place.workdir });
  const { run_id } = await session.run("echo two >a.txt");
  assert.deepEqual(await session.changes(run_id), [{ path: `${place.workdir}/a.txt`, change: "modified" }]);
  assert.match(await session.diff(run_id), /-one\n\+two/);
  const undone = await session.undo(run_id);
  assert.equal(place.read("a.txt"), "one\n");

  place.write("a.txt", "mine, and longer\n");
  await assert.rejects(session.undo(undone.run_id ?? ""), (error) => error instanceof ConflictError && error.conflicts.length === 1);
});

test("a question is answered from the stream, and a plan from the list", async (t) => {
  const place = new Place(t);
  await using session = await openSession({ workdir: place.workdir, policy: place.write("../ask.yaml", "version: 1\non_violation: ask\n") });
  let heard = "";
  for await (const event of session.stream(`cat ${place.secret}; cat ${place.secret}`)) {
    if (event.type === "approval" && event.outcome === "pending") await (heard ? session.deny(event.id, "Enough.") : session.approve(event.id));
    if (event.type === "approval" && event.outcome === "approved") heard += "approved ";
    if (event.type === "result") heard += explain(event.result);
  }
  assert.match(heard, /^approved sandboxd: blocked read .*Enough\./);

  const proposed = session.propose({ task: "Read it", read: [place.secret] });
  await eventually(async () => (await session.approvals()).length > 0);
  await session.approve((await session.approvals())[0]?.id ?? "");
  assert.equal((await proposed).approved, true);
  assert.equal((await session.readFile(place.secret)).toString(), "the secret\n");
});

test("aborting, or leaving a stream, kills the command", async (t) => {
  const { workdir } = new Place(t);
  await using session = await openSession({ workdir });
  const abort = new AbortController();
  const running = session.run("touch started; sleep 600", { signal: abort.signal });
  await eventually(() => existsSync(`${workdir}/started`));
  abort.abort();
  await assert.rejects(running, { name: "AbortError" });
  for await (const event of session.stream("echo up; sleep 600")) if (event.type === "stdout") break;
  await eventually(async () => (await session.runs()).every(({ state }) => state === "ended"));
  assert.equal((await session.runs()).length, 2);
});

test("a named server is used and left running", async (t) => {
  const place = new Place(t);
  const socket = `${place.dir}/api.sock`;
  place.write("../policies/agent.yaml", "version: 1\n");
  const server = spawn(process.env.SANDBOXD_BIN ?? "", ["serve", "--socket", socket, "--policies", `${place.dir}/policies`, "--root", place.workdir]);
  await once(server.stderr, "data");
  for (const word of ["one", "two"]) {
    await using session = await openSession({ socket, policy: "agent" });
    assert.equal((await session.run(["echo", word])).stdout, `${word}\n`);
  }
  server.kill();
  await once(server, "exit");
});

test("the packed client works outside the checkout, and its server dies with it", async (t) => {
  const place = new Place(t);
  const options = { cwd: place.workdir, encoding: "utf8", env: { ...process.env, TMPDIR: place.dir } } as const;
  execFileSync("npm", ["pack", "--silent", "--pack-destination", place.dir], { cwd: packageDir });
  place.write("package.json", '{"type": "module"}');
  execFileSync("npm", ["install", "--offline", "--silent", "--no-audit", `${place.dir}/sandboxd-0.1.0.tgz`], options);
  place.write("main.js", `import { openSession } from "sandboxd";
const session = await openSession();
const result = await session.run("cat ../outside/secret.txt");
console.log(result.violations[0].operation, import.meta.resolve("sandboxd/deepagents").includes("node_modules"));`);
  assert.equal(execFileSync(process.execPath, ["main.js"], options), "read true\n");
  assert.ok(existsSync(`${place.workdir}/node_modules/sandboxd/dist/openai-agents.d.ts`));
  await eventually(() => !readdirSync(place.dir).some((name) => name.endsWith(".sock")));
});
