import { realpathSync } from "node:fs";
import { posix } from "node:path";
import { applyDiff, type Editor, type ToolOutputImage, UserError } from "@openai/agents";
import type * as sdk from "@openai/agents/sandbox";
import { Manifest, normalizeSandboxClientCreateArgs } from "@openai/agents/sandbox";
import { UnixLocalSandboxClient, type UnixLocalSandboxClientOptions, UnixLocalSandboxSession, type UnixLocalSandboxSessionState } from "@openai/agents/sandbox/local";
import { formatExecResponse, imageOutputFromBytes, truncateOutput } from "@openai/agents-core/sandbox/internal";
import { DeniedError, SandboxdError } from "./errors.js";
import { explain } from "./explain.js";
import { Running } from "./running.js";
import { openSession, type Session } from "./session.js";
import type { Result, SessionOptions } from "./types.js";

/** With `workdir`, the agent works in that directory, and not in a temporary one. */
export interface SandboxdClientOptions extends UnixLocalSandboxClientOptions, SessionOptions {}

type State = UnixLocalSandboxSessionState;

// The waits that the SDK's own backend has.
const execYieldMs = 10_000;
const stdinYieldMs = 250;

function refuseOtherUser(runAs: string | undefined): void {
  if (runAs !== undefined) throw new UserError("sandboxd has no runAs; set process.run_as_user in the policy.");
}

/** Turns a refusal into words for the model. */
function forModel(error: unknown): never {
  if (error instanceof DeniedError) throw new UserError(explain({ violations: [error.violation] }));
  throw error instanceof SandboxdError ? new UserError(error.message) : error;
}

/**
 * All that a model can do goes through sandboxd. What is left to the SDK's local session
 * is the application's own: setting out the manifest, and snapshots of the workspace.
 */
export class SandboxdSandboxSession extends UnixLocalSandboxSession {
  readonly #running = new Map<number, Running>();
  #lastId = 0;

  constructor(
    /** For changes, undo and approvals. */
    readonly sandboxd: Session,
    args: { state: State; defaultShell?: string; archiveLimits?: sdk.SandboxArchiveLimits | null },
  ) {
    super(args);
  }

  override async exec(args: sdk.ExecCommandArgs): Promise<sdk.SandboxExecResult> {
    refuseOtherUser(args.runAs);
    // Never a login shell, whose profile would replace the PATH that the policy gives.
    const argv = [args.shell ?? this.defaultShell ?? "/bin/bash", "-c", this.translateCommandInput(args.cmd)];
    const running = new Running(this.sandboxd, argv, { cwd: this.#hostPath(args.workdir ?? "."), env: this.state.environment, tty: args.tty });
    this.#running.set(++this.#lastId, running);
    return this.#lookIn(this.#lastId, running, args.yieldTimeMs ?? execYieldMs, args.maxOutputTokens);
  }

  override async writeStdin({ sessionId, chars = "", yieldTimeMs = stdinYieldMs, maxOutputTokens }: sdk.WriteStdinArgs): Promise<string> {
    const running = this.#running.get(sessionId);
    if (!running) return formatExecResponse({ output: `write_stdin failed: session not found: ${sessionId}`, wallTimeSeconds: 0, exitCode: 1 });
    await running.type(chars);
    return formatExecResponse(await this.#lookIn(sessionId, running, yieldTimeMs, maxOutputTokens));
  }

  override async readFile({ path, runAs, maxBytes }: sdk.ReadFileArgs): Promise<Uint8Array> {
    refuseOtherUser(runAs);
    return (await this.sandboxd.readFile(this.#hostPath(path)).catch(forModel)).subarray(0, maxBytes);
  }

  override async viewImage(args: sdk.ViewImageArgs): Promise<ToolOutputImage> {
    return imageOutputFromBytes(args.path, await this.readFile(args));
  }

  override async listDir({ path, runAs }: sdk.ListDirectoryArgs): Promise<sdk.SandboxDirectoryEntry[]> {
    refuseOtherUser(runAs);
    const directory = this.#hostPath(path);
    const { stdout } = await this.#succeed(["find", `${directory}/`, "-mindepth", "1", "-maxdepth", "1", "-printf", "%y%f\\0"]);
    const inside = posix.relative(this.state.workspaceRootPath, directory);
    return stdout
      .split("\0")
      .filter(Boolean)
      .map((entry) => {
        const name = entry.slice(1);
        const type = ({ f: "file", d: "dir" } as const)[entry.charAt(0)] ?? "other";
        return { name, path: posix.join(inside.startsWith("..") ? directory : inside, name), type };
      });
  }

  override pathExists(path: string, runAs?: string): Promise<boolean> {
    return this.#test("-e", path, runAs);
  }

  override directoryExists(path: string, runAs?: string): Promise<boolean> {
    return this.#test("-d", path, runAs);
  }

  override createEditor(runAs?: string): Editor {
    refuseOtherUser(runAs);
    const write = (path: string, text: string): Promise<string> => this.sandboxd.writeFile(this.#hostPath(path), text).catch(forModel);
    const remove = (path: string): Promise<Result> => this.#succeed(["rm", "--", this.#hostPath(path)]);
    return {
      createFile: async ({ path, diff }) => {
        if (await this.pathExists(path)) throw new UserError(`Cannot create ${path}, as it exists already.`);
        await write(path, applyDiff("", diff, "create"));
        return {};
      },
      updateFile: async ({ path, diff, moveTo }) => {
        const before = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await this.readFile({ path }));
        await write(moveTo ?? path, applyDiff(before, diff));
        if (moveTo && this.#hostPath(moveTo) !== this.#hostPath(path)) await remove(path);
        return {};
      },
      deleteFile: async ({ path }) => {
        await remove(path);
        return {};
      },
    };
  }

  /** Its processes end first, so that none is still writing when the workspace is removed. */
  override async close(): Promise<void> {
    await this.sandboxd.close();
    await super.close();
  }

  override async stop(): Promise<void> {
    // There are none to list once it has closed.
    for (const { run_id, state } of await this.sandboxd.runs().catch(() => [])) {
      if (state !== "ended") await this.sandboxd.command(run_id).kill();
    }
    await super.stop();
  }

  /** Should a later SDK start a command by another way, it fails, and does not run unconfined. */
  protected override spawnShellCommand(): never {
    throw new UserError("This version of the Agents SDK starts commands in a way that sandboxd's backend does not know.");
  }

  /** The manifest's root, such as /workspace, stands for the workdir. Any other path is the policy's to judge. */
  #hostPath(path: string): string {
    const { manifest, workspaceRootPath } = this.state;
    const inside = posix.relative(manifest.root, posix.resolve(manifest.root, path));
    const isOutside = inside === ".." || inside.startsWith("../");
    return isOutside ? posix.resolve(workspaceRootPath, path) : posix.join(workspaceRootPath, inside);
  }

  async #lookIn(id: number, running: Running, waitMs: number, maxOutputTokens: number | undefined): Promise<sdk.SandboxExecResult> {
    const began = Date.now();
    const { output, stdout, stderr, violations, ending } = await running.look(waitMs);
    if (ending) this.#running.delete(id);
    const { text, originalTokenCount } = truncateOutput(this.translateCommandOutput(output), maxOutputTokens);
    // After the cut, so that it is never lost, and not in stdout, which the SDK may parse.
    const blocked = this.translateCommandOutput(explain({ ...ending, violations }));
    return {
      output: blocked ? `${text.trimEnd()}\n\n${blocked}\n`.trimStart() : text,
      stdout: this.translateCommandOutput(stdout),
      stderr: this.translateCommandOutput(stderr),
      wallTimeSeconds: (Date.now() - began) / 1000,
      originalTokenCount,
      ...(ending ? { exitCode: ending.exit_code } : { sessionId: id }),
    };
  }

  async #succeed(argv: string[]): Promise<Result> {
    const result = await this.sandboxd.run(argv);
    if (result.exit_code !== 0) throw new UserError(this.translateCommandOutput(explain(result) || result.stderr.trim()));
    return result;
  }

  async #test(flag: string, path: string, runAs: string | undefined): Promise<boolean> {
    refuseOtherUser(runAs);
    return (await this.sandboxd.run(["test", flag, this.#hostPath(path)])).exit_code === 0;
  }
}

/** Takes the place of the SDK's UnixLocalSandboxClient, which confines nothing. */
export class SandboxdSandboxClient implements sdk.SandboxClient<SandboxdClientOptions, State> {
  readonly backendId = "sandboxd";
  readonly supportsDefaultOptions = true;
  readonly #local: UnixLocalSandboxClient;

  constructor(private readonly options: SandboxdClientOptions = {}) {
    this.#local = new UnixLocalSandboxClient(options);
  }

  async create(args?: sdk.SandboxClientCreateArgs<SandboxdClientOptions> | Manifest, manifestOptions?: SandboxdClientOptions): Promise<SandboxdSandboxSession> {
    const normal = normalizeSandboxClientCreateArgs(args, manifestOptions);
    const options = { ...this.options, ...normal.options, ...(normal.archiveLimits !== undefined && { archiveLimits: normal.archiveLimits }) };
    if (options.workdir === undefined) return this.#confine(await this.#local.create(normal), options);

    const manifest = new Manifest({ root: normal.manifest.root });
    const state = { manifest, workspaceRootPath: realpathSync(options.workdir), workspaceRootOwned: false, environment: {}, configuredExposedPorts: options.exposedPorts };
    const local = new UnixLocalSandboxSession({ state });
    await local.applyManifest(normal.manifest);
    return this.#confine(local, options);
  }

  async resume(state: State, options: sdk.SandboxClientResumeOptions<SandboxdClientOptions> = {}): Promise<SandboxdSandboxSession> {
    return this.#confine(await this.#local.resume(state, options), { ...this.options, ...options.clientOptions });
  }

  serializeSessionState(state: State): Promise<Record<string, unknown>> {
    return this.#local.serializeSessionState(state);
  }

  deserializeSessionState(state: Record<string, unknown>): Promise<State> {
    return this.#local.deserializeSessionState(state);
  }

  async #confine(local: UnixLocalSandboxSession, options: SandboxdClientOptions): Promise<SandboxdSandboxSession> {
    try {
      const session = await openSession({ ...options, workdir: local.state.workspaceRootPath });
      return new SandboxdSandboxSession(session, { state: local.state, defaultShell: options.defaultShell, archiveLimits: options.archiveLimits });
    } catch (error) {
      await local.close();
      throw error;
    }
  }
}
