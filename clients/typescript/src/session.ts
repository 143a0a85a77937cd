import { resolve } from "node:path";
import { Command } from "./command.js";
import { ConnectionError, NotFoundError } from "./errors.js";
import { type PrivateServer, startServer } from "./server.js";
import type { Approval, Cancellable, Change, CommandLine, CommandOptions, Event, Granted, Plan, Result, RunOptions, RunState, SessionOptions, Undone } from "./types.js";
import { base64, bytesOf, Wire } from "./wire.js";

/** Opens a sandbox that lasts until it is closed. */
export async function openSession(options: SessionOptions = {}): Promise<Session> {
  const { task, agent, socket = process.env.SANDBOXD_SOCKET, binary = process.env.SANDBOXD_BIN || "sandboxd" } = options;
  const policies = [options.policy ?? []].flat();
  if (socket && policies.length > 1) throw new TypeError("a running server takes the name of one policy");
  const server = socket ? undefined : await startServer(binary, policies, resolve(options.workdir ?? "."));
  const wire = new Wire(server?.socket ?? socket ?? "");
  try {
    const where = server ? { policy: "default" } : { policy: policies[0] ?? "default", workdir: options.workdir };
    const { id, workdir } = await wire.json<{ id: string; workdir: string }>("POST /v1/sessions", { ...where, task, agent });
    return new Session(wire, server, id, workdir);
  } catch (error) {
    wire.close();
    await server?.stop();
    throw error;
  }
}

/** Its commands share their processes, listeners, HOME and TMPDIR. */
export class Session implements AsyncDisposable {
  readonly #wire: Wire;
  readonly #server: PrivateServer | undefined;
  readonly #path: string;
  #closed: Promise<void> | undefined;

  /** Use `openSession()`. */
  constructor(
    wire: Wire,
    server: PrivateServer | undefined,
    readonly id: string,
    readonly workdir: string,
  ) {
    this.#wire = wire;
    this.#server = server;
    this.#path = `/v1/sessions/${id}`;
  }

  /** Runs a command until it returns. Aborting the signal kills it. */
  run(command: CommandLine, options: RunOptions = {}): Promise<Result> {
    return this.#wire.json("POST /v1/runs", this.#request(command, options), options.signal);
  }

  /** Gives a command's output, violations and approvals as they come, and last its result. Leaving the loop early kills it. */
  async *stream(command: CommandLine, options: RunOptions = {}): AsyncGenerator<Event> {
    for await (const line of this.#wire.lines("POST /v1/runs", { ...this.#request(command, options), stream: true }, options.signal)) {
      const event = JSON.parse(line) as Event;
      if (event.type === "stdout" || event.type === "stderr") yield { type: event.type, data: event.data, bytes: bytesOf(event) };
      else if (["violation", "approval", "result"].includes(event.type)) yield event;
    }
  }

  /** Leaves a command running in the background. */
  async start(command: CommandLine, options: CommandOptions = {}): Promise<Command> {
    const { run_id } = await this.#wire.json<{ run_id: string }>("POST /v1/runs", { ...this.#request(command, options), background: true });
    return this.command(run_id);
  }

  command(runId: string): Command {
    return new Command(this.#wire, this.#path, runId);
  }

  /** Its latest commands, oldest first: each that still has a process, and up to 64 that have ended. */
  async runs(): Promise<RunState[]> {
    return (await this.#wire.json<{ runs: RunState[] }>(`GET ${this.#path}/runs`)).runs;
  }

  /** A relative path starts at the workdir. The policy judges it as it would a tool's. */
  readFile(path: string, { signal }: Cancellable = {}): Promise<Buffer> {
    return this.#wire.bytes(`GET ${this.#path}/files?path=${encodeURIComponent(path)}`, undefined, signal);
  }

  /** Makes the directories above the file too. Returns a run id, for `undo()`. */
  async writeFile(path: string, data: string | Uint8Array, { signal }: Cancellable = {}): Promise<string> {
    const written = await this.#wire.json<{ run_id: string }>(`PUT ${this.#path}/files?path=${encodeURIComponent(path)}`, Buffer.from(data), signal);
    return written.run_id;
  }

  async changes(runId: string): Promise<Change[]> {
    return (await this.#wire.json<{ changes: Change[] }>(`GET ${this.#runPath(runId)}/changes`)).changes;
  }

  /** A patch that `git apply` takes. */
  async diff(runId: string): Promise<string> {
    return (await this.#wire.bytes(`GET ${this.#runPath(runId)}/diff`)).toString();
  }

  /** Takes back a run, or some paths of it. `since` takes back the session's later runs too. */
  undo(runId: string, options: { since?: boolean; paths?: string[] } = {}): Promise<Undone> {
    return this.#wire.json(`POST ${this.#runPath(runId)}/undo`, options);
  }

  /** This session's requests that wait, or still hold. */
  async approvals(): Promise<Approval[]> {
    const { approvals } = await this.#wire.json<{ approvals: Approval[] }>("GET /v1/approvals");
    return approvals.filter(({ session }) => session === this.id);
  }

  /** Allows it once, or `for` the "session" or a time such as "1h". */
  approve(id: string, options: { for?: string } = {}): Promise<Approval> {
    return this.#wire.json(`POST /v1/approvals/${encodeURIComponent(id)}`, { decision: "approve", ...options });
  }

  /** Refuses a request, or revokes an approval. The agent is told the reason. */
  deny(id: string, reason?: string): Promise<Approval> {
    return this.#wire.json(`POST /v1/approvals/${encodeURIComponent(id)}`, { decision: "deny", reason });
  }

  /** Asks for all that a task will need, and waits for the answer. The policy needs `on_violation: ask`. */
  propose(plan: Plan, { signal }: Cancellable = {}): Promise<Granted> {
    return this.#wire.json(`POST ${this.#path}/plans`, plan, signal);
  }

  /** Kills its processes, and stops its server if that is its own. */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    try {
      await this.#wire.json(`DELETE ${this.#path}`);
    } catch (error) {
      // It has ended already, by itself or with its server.
      if (!(error instanceof NotFoundError || error instanceof ConnectionError)) throw error;
    } finally {
      this.#wire.close();
      await this.#server?.stop();
    }
  }

  #runPath(runId: string): string {
    return `${this.#path}/runs/${encodeURIComponent(runId)}`;
  }

  #request(command: CommandLine, { cwd, env, stdin, timeoutMs, task, tty, runId, keepInput }: RunOptions): object {
    return {
      session: this.id,
      [typeof command === "string" ? "command" : "argv"]: command,
      stdin_base64: stdin === undefined ? undefined : base64(stdin),
      timeout: timeoutMs === undefined ? undefined : `${Math.ceil(timeoutMs)}ms`,
      run_id: runId,
      keep_input: keepInput,
      cwd,
      env,
      task,
      tty,
    };
  }
}
