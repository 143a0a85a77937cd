export { Command } from "./command.js";
export { BusyError, ConflictError, ConnectionError, DeniedError, NotFoundError, SandboxdError } from "./errors.js";
export { explain } from "./explain.js";
export { openSession, Session } from "./session.js";
export type * from "./types.js";
