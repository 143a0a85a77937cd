import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ConnectionError } from "./errors.js";

export interface PrivateServer {
  socket: string;
  stop(): Promise<void>;
}

/** Starts a server that ends when its stdin does, so that it cannot outlive this process. */
export async function startServer(binary: string, policies: string[], workdir: string): Promise<PrivateServer> {
  const socket = join(tmpdir(), `sandboxd-${randomUUID()}.sock`);
  const args = ["serve", "--private", "--socket", socket, "--root", workdir, ...policies.flatMap((policy) => ["--policy", policy])];
  // Detached, so that Ctrl-C is for our caller to act on.
  const child = spawn(binary, args, { stdio: ["pipe", "ignore", "pipe"], detached: true });
  const exited = new Promise((resolve) => child.once("exit", resolve));

  await new Promise<void>((resolve, reject) => {
    let said = "";
    const listen = (text: string): void => {
      said += text;
      if (!said.includes("listening on")) return;
      child.stderr.off("data", listen).resume();
      resolve();
    };
    child.stderr.setEncoding("utf8").on("data", listen);
    child.once("error", (cause) => reject(new ConnectionError(`${binary} could not be started; put it on the PATH, or set SANDBOXD_BIN`, { cause })));
    child.once("close", () => reject(new ConnectionError(said.trim() || `${binary} ended without a word`)));
  });

  // A program that forgets to close its session still ends.
  for (const handle of [child, child.stdin as Socket, child.stderr as Socket]) handle.unref();
  return {
    socket,
    async stop(): Promise<void> {
      child.ref();
      child.stdin.destroy();
      await exited;
    },
  };
}
