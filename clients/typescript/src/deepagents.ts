import { BaseSandbox, type ExecuteResponse, type FileDownloadResponse, type FileOperationError, type FileUploadResponse } from "deepagents";
import { DeniedError, NotFoundError, SandboxdError } from "./errors.js";
import { explain } from "./explain.js";
import { openSession, type Session } from "./session.js";
import type { Result, SessionOptions, Violation } from "./types.js";

/** Those that LocalShellBackend has mean the same here. */
export interface SandboxdBackendOptions extends Omit<SessionOptions, "workdir"> {
  rootDir?: string;
  /** In seconds. The default is 120. */
  timeout?: number;
  /** How much of a command's output the model gets. The default is 100,000. */
  maxOutputBytes?: number;
  env?: Record<string, string>;
}

function fileErrorOf(error: unknown): FileOperationError {
  if (error instanceof NotFoundError) return "file_not_found";
  if (!(error instanceof SandboxdError) || !["forbidden", "bad_request", "conflict"].includes(error.code)) throw error;
  if (error.code === "forbidden") return "permission_denied";
  return /is a directory/.test(error.message) ? "is_directory" : "invalid_path";
}

/**
 * Carries out one call of a file tool. deepagents parses what these commands print, so it
 * gets their stdout and nothing else. What was blocked is kept aside, for the call's error.
 */
class FileCall extends BaseSandbox {
  readonly id = "";
  readonly violations: Violation[] = [];

  constructor(
    private readonly session: Session,
    private readonly run: (command: string) => Promise<Result>,
  ) {
    super();
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const result = await this.run(command);
    this.violations.push(...result.violations);
    return { output: result.stdout, exitCode: result.exit_code, truncated: result.stdout_truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, data] of files) {
      responses.push({ path, error: await this.session.writeFile(path, data).then(() => null, this.#failed) });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      const response = await this.session.readFile(path).then(
        (content) => ({ path, content, error: null }),
        (error: unknown) => ({ path, content: null, error: this.#failed(error) }),
      );
      responses.push(response);
    }
    return responses;
  }

  readonly #failed = (error: unknown): FileOperationError => {
    if (error instanceof DeniedError) this.violations.push(error.violation);
    return fileErrorOf(error);
  };
}

/** A deepagents backend whose commands and file tools all run in a sandboxd session. */
export class SandboxdBackend extends BaseSandbox implements AsyncDisposable {
  readonly id: string;

  private constructor(
    /** For changes, undo and approvals. */
    readonly session: Session,
    private readonly options: SandboxdBackendOptions,
  ) {
    super();
    this.id = session.id;
  }

  static async create(options: SandboxdBackendOptions = {}): Promise<SandboxdBackend> {
    // Paths would otherwise mean something else than the caller expects, without a word.
    for (const name of ["virtualMode", "inheritEnv", "initialFiles"]) {
      if ((options as Record<string, unknown>)[name]) throw new TypeError(`SandboxdBackend has no ${name}`);
    }
    return new SandboxdBackend(await openSession({ ...options, workdir: options.rootDir }), options);
  }

  /** Each command gets a fresh shell in rootDir, and its output has the form that LocalShellBackend gives it. */
  async execute(command: string): Promise<ExecuteResponse> {
    const result = await this.#run(command);
    const errors = result.stderr ? result.stderr.trim().split("\n").map((line) => `[stderr] ${line}`) : [];
    const whole = [result.stdout, ...errors].filter(Boolean).join("\n") || "<no output>";
    const { maxOutputBytes = 100_000 } = this.options;
    const notes = [explain(result), result.exit_code === 0 ? "" : `Exit code: ${result.exit_code}`].filter(Boolean);
    const shown = whole.slice(0, maxOutputBytes);
    return {
      output: notes.length > 0 ? [shown.trimEnd(), ...notes].join("\n\n") : shown,
      exitCode: result.exit_code,
      truncated: whole.length > maxOutputBytes || result.stdout_truncated || result.stderr_truncated,
    };
  }

  uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    return this.#fileCall().uploadFiles(files);
  }

  downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    return this.#fileCall().downloadFiles(paths);
  }

  override ls(path: string): ReturnType<BaseSandbox["ls"]> {
    return this.#explained((call) => call.ls(path), ({ files }) => !files?.length);
  }

  override read(...args: Parameters<BaseSandbox["read"]>): ReturnType<BaseSandbox["read"]> {
    return this.#explained((call) => call.read(...args), ({ content }) => !content);
  }

  override readRaw(path: string): ReturnType<BaseSandbox["readRaw"]> {
    return this.#explained((call) => call.readRaw(path));
  }

  override grep(pattern: string, path?: string, glob?: string | null, maxCount?: number | null): ReturnType<BaseSandbox["grep"]> {
    return this.#explained((call) => call.grep(pattern, this.#searched(path), glob, maxCount), ({ matches }) => !matches?.length);
  }

  override glob(pattern: string, path?: string): ReturnType<BaseSandbox["glob"]> {
    return this.#explained((call) => call.glob(pattern, this.#searched(path)), ({ files }) => !files?.length);
  }

  override write(path: string, content: string): ReturnType<BaseSandbox["write"]> {
    return this.#explained((call) => call.write(path, content));
  }

  override edit(...args: Parameters<BaseSandbox["edit"]>): ReturnType<BaseSandbox["edit"]> {
    return this.#explained((call) => call.edit(...args));
  }

  override delete(path: string): ReturnType<BaseSandbox["delete"]> {
    return this.#explained((call) => call.delete(path));
  }

  close(): Promise<void> {
    return this.session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** The tools' default is "/", by which they mean the project. */
  #searched(path: string | undefined): string {
    return !path || path === "/" ? this.session.workdir : path;
  }

  readonly #run = (command: string): Promise<Result> => {
    const { timeout = 120, env } = this.options;
    return this.session.run(["/bin/sh", "-c", command], { timeoutMs: 1000 * timeout, env });
  };

  #fileCall(): FileCall {
    return new FileCall(this.session, this.#run);
  }

  /** Puts the policy's reason in the place of "not found", or of a result that is empty because of it. */
  async #explained<T extends { error?: string }>(work: (call: FileCall) => Promise<T>, isEmpty: (result: T) => boolean = () => false): Promise<T | { error: string }> {
    const call = this.#fileCall();
    const result = await work(call);
    const error = explain(call);
    return error && (result.error || isEmpty(result)) ? { error } : result;
  }
}
