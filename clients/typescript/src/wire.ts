import { Agent, type IncomingMessage, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { ConnectionError, errorOf, type Refusal } from "./errors.js";

/** Either bytes, or something to send as JSON. */
type Body = Uint8Array | object | undefined;

/** HTTP on the server's Unix socket. A route is "METHOD PATH". */
export class Wire {
  readonly #agent = new Agent({ keepAlive: true });

  constructor(readonly socketPath: string) {}

  async json<T>(route: string, body?: Body, signal?: AbortSignal): Promise<T> {
    return JSON.parse((await this.bytes(route, body, signal)).toString()) as T;
  }

  async bytes(route: string, body?: Body, signal?: AbortSignal): Promise<Buffer> {
    const response = await this.#open(route, body, signal);
    return buffer(response).catch((cause: unknown) => this.#fail(cause, signal));
  }

  /** Leaving the loop early closes the connection, and so ends the command. */
  async *lines(route: string, body: Body, signal?: AbortSignal): AsyncGenerator<string> {
    const response = (await this.#open(route, body, signal)).setEncoding("utf8");
    let partial = "";
    try {
      for await (const chunk of response as AsyncIterable<string>) {
        const [first = "", ...rest] = chunk.split("\n");
        const lines = [partial + first, ...rest];
        partial = lines.pop() ?? "";
        yield* lines;
      }
    } catch (cause) {
      this.#fail(cause, signal);
    }
  }

  close(): void {
    this.#agent.destroy();
  }

  async #open(route: string, body: Body, signal?: AbortSignal): Promise<IncomingMessage> {
    const [method, path] = route.split(" ");
    const data = body === undefined || body instanceof Uint8Array ? body : JSON.stringify(body);
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request({ socketPath: this.socketPath, agent: this.#agent, method, path, signal }, resolve).on("error", reject).end(data);
    }).catch((cause: unknown) => this.#fail(cause, signal));
    if ((response.statusCode ?? 0) < 300) return response;
    const refusal = await buffer(response).catch((cause: unknown) => this.#fail(cause, signal));
    throw errorOf(JSON.parse(refusal.toString()) as Refusal);
  }

  #fail(cause: unknown, signal: AbortSignal | undefined): never {
    signal?.throwIfAborted();
    throw new ConnectionError(`sandboxd's server at ${this.socketPath} did not answer: ${String(cause)}`, { cause });
  }
}

/** The server adds the exact bytes wherever its text could not hold them. */
export function bytesOf({ data, data_base64 }: { data: string; data_base64?: string }): Uint8Array {
  return data_base64 === undefined ? Buffer.from(data) : Buffer.from(data_base64, "base64");
}

export function base64(data: string | Uint8Array): string {
  return Buffer.from(data).toString("base64");
}
