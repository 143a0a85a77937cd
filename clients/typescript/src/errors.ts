import type { Violation } from "./types.js";

/** The server refused a request. `code` is one of those in docs/serve.md. */
export class SandboxdError extends Error {
  constructor(
    message: string,
    readonly code: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** The server could not be started or reached, or broke off its answer. */
export class ConnectionError extends SandboxdError {
  constructor(message: string, options?: ErrorOptions) {
    super(message, "connection", options);
  }
}

/** There is no such file, run, session, policy or request. */
export class NotFoundError extends SandboxdError {}

/** A limit of the server's has been reached. Try again later. */
export class BusyError extends SandboxdError {}

/** The policy refused a file. */
export class DeniedError extends SandboxdError {
  constructor(
    message: string,
    readonly violation: Violation,
  ) {
    super(message, "forbidden");
  }
}

/** Nothing was changed. For an undo, `conflicts` has the paths that stopped it. */
export class ConflictError extends SandboxdError {
  constructor(
    message: string,
    readonly conflicts: { path: string; reason: string }[],
  ) {
    super(message, "conflict");
  }
}

export interface Refusal {
  code: string;
  error: string;
  violation?: Violation;
  conflicts?: ConflictError["conflicts"];
}

export function errorOf({ code, error, violation, conflicts = [] }: Refusal): SandboxdError {
  if (violation) return new DeniedError(error, violation);
  if (code === "conflict") return new ConflictError(error, conflicts);
  if (code === "not_found") return new NotFoundError(error, code);
  return code === "busy" ? new BusyError(error, code) : new SandboxdError(error, code);
}
