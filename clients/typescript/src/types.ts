// What the server sends keeps its own names, so that docs/records.md describes these too.

export interface SessionOptions {
  /**
   * Presets or files. The default is what `sandboxd run` would use in the workdir.
   * With `socket`, it is the name of one of that server's policies.
   */
  policy?: string | string[];
  /** The directory that commands start in and may change. The default is the current one. */
  workdir?: string;
  /** A running server's. The default is $SANDBOXD_SOCKET, or else a server of the session's own. */
  socket?: string;
  /** For a server of the session's own. The default is $SANDBOXD_BIN, or sandboxd on the PATH. */
  binary?: string;
  task?: string;
  agent?: string;
}

/** A string goes to the shell, and keeps its `cd` and `export` for the next. A list runs as it is. */
export type CommandLine = string | string[];

export interface TerminalSize {
  rows: number;
  columns: number;
}

export interface CommandOptions {
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** It can only shorten the policy's limit. */
  timeoutMs?: number;
  task?: string;
  tty?: boolean | TerminalSize;
  runId?: string;
}

export interface Cancellable {
  signal?: AbortSignal;
}

export interface RunOptions extends CommandOptions, Cancellable {
  /** Keeps stdin open, for `session.command(runId).write()`. */
  keepInput?: boolean;
}

export interface Violation {
  type: "violation";
  run_id: string;
  decision: "deny" | "warn";
  kind: "file" | "exec" | "network" | "http" | "syscall" | "process" | "limit" | "tool";
  operation: string;
  target: string;
  binary: string;
  policies: string[];
  reason: string;
  /** A policy file that would allow it, where that is safe to offer. */
  fix?: string;
}

export interface Change {
  path: string;
  change: "created" | "modified" | "deleted" | "renamed" | "metadata";
  from?: string;
}

/** How a command ended. One that fails, or is refused, is a result too. */
export interface Ending {
  run_id: string;
  exit_code: number;
  reason: "exited" | "signaled" | "timeout" | "cpu_time" | "memory" | "policy_violation" | "error";
  error?: string;
  violations: Violation[];
  /** Those of commands in the background, since the last result. */
  background_violations?: Violation[];
  changes: Change[];
  undo_complete: boolean;
  warnings: string[];
  left_running?: boolean;
}

export interface Result extends Ending {
  stdout: string;
  stderr: string;
  /** The exact bytes, where they are not UTF-8. */
  stdout_base64?: string;
  stderr_base64?: string;
  stdout_truncated: boolean;
  stderr_truncated: boolean;
}

export interface ApprovalEvent {
  type: "approval";
  id: string;
  outcome: "pending" | "approved" | "granted" | "remembered" | "denied" | "expired" | "withdrawn";
  /** The request, laid out for a person. */
  shown: string;
}

export type Event = { type: "stdout" | "stderr"; data: string; bytes: Uint8Array } | Violation | ApprovalEvent | { type: "result"; result: Ending };

export interface Approval {
  id: string;
  state: "pending" | "approved" | "granted" | "remembered" | "denied";
  summary: string;
  detail?: string;
  reason: string;
  task?: string;
  session?: string;
  expires: string;
}

export interface Plan {
  task: string;
  /** Each is "HOST", "HOST:PORT" or "METHOD HOST/PATH". */
  hosts?: string[];
  read?: string[];
  write?: string[];
  commands?: string[];
  for?: string;
}

export interface Granted {
  approved: boolean;
  id?: string;
  reason?: string;
  widens: string;
  until?: string;
}

export interface Undone {
  /** Undo this run to take the undo back. */
  run_id?: string;
  changes: Change[];
}

export interface Output {
  data: string;
  bytes: Uint8Array;
  next_offset: number;
  ended: boolean;
}

export interface RunState {
  run_id: string;
  argv: string[];
  /** "background" has returned, and left processes running. */
  state: "running" | "background" | "ended";
}
