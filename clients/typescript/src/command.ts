import type { Cancellable, Ending, Output, TerminalSize } from "./types.js";
import { base64, bytesOf, type Wire } from "./wire.js";

const longPollMs = 60_000;

/** One command of a session, which may still be running. */
export class Command {
  readonly #wire: Wire;
  readonly #path: string;

  /** Use `session.start()` or `session.command()`. */
  constructor(
    wire: Wire,
    sessionPath: string,
    readonly runId: string,
  ) {
    this.#wire = wire;
    this.#path = `${sessionPath}/runs/${encodeURIComponent(runId)}`;
  }

  /** What it has written to either stream, from an offset on. If that is nothing yet, waits up to `waitMs`. */
  async read({ offset = 0, waitMs = 0, signal }: { offset?: number; waitMs?: number } & Cancellable = {}): Promise<Output> {
    const wait = waitMs > 0 ? `&wait=${Math.ceil(waitMs)}ms` : "";
    const part = await this.#wire.json<Output>(`GET ${this.#path}/output?offset=${offset}${wait}`, undefined, signal);
    return { data: part.data, bytes: bytesOf(part), next_offset: part.next_offset, ended: part.ended };
  }

  /** Its output until it ends. Leaving the loop early leaves the command running. */
  async *follow({ offset = 0, signal }: { offset?: number } & Cancellable = {}): AsyncGenerator<Output> {
    for (let ended = false; !ended; ) {
      const part = await this.read({ offset, waitMs: longPollMs, signal });
      if (part.bytes.length > 0) yield part;
      offset = part.next_offset;
      ended = part.ended;
    }
  }

  async wait({ signal }: Cancellable = {}): Promise<Ending> {
    for (;;) {
      const { result } = await this.#wire.json<{ result?: Ending }>(`GET ${this.#path}?wait=${longPollMs}ms`, undefined, signal);
      if (result) return result;
    }
  }

  async write(data: string | Uint8Array): Promise<void> {
    await this.#wire.json(`POST ${this.#path}/input`, { data_base64: base64(data) });
  }

  /** On a terminal, this types Ctrl-D. */
  async closeInput(): Promise<void> {
    await this.#wire.json(`POST ${this.#path}/input`, { close: true });
  }

  async resize(size: TerminalSize): Promise<void> {
    await this.#wire.json(`POST ${this.#path}/resize`, size);
  }

  /** Sends a signal, such as "INT", to each of its processes. */
  async signal(name: string): Promise<void> {
    await this.#wire.json(`POST ${this.#path}/signal`, { signal: name });
  }

  /** Returns once it, and all that it started, has ended. */
  async kill(): Promise<void> {
    await this.#wire.json(`DELETE ${this.#path}`);
  }
}
