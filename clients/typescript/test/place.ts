import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";

export const packageDir = resolve(dirname(fileURLToPath(import.meta.url)), "../..");
process.env.SANDBOXD_BIN ??= resolve(packageDir, "../../bin/sandboxd");

/** A workdir, a secret outside it, and a state directory of the test's own. */
export class Place {
  // Not under /tmp, which the policy grants.
  readonly dir = mkdtempSync("/var/tmp/sandboxd-client-");
  readonly workdir = `${this.dir}/work`;
  readonly secret = this.write("../outside/secret.txt", "the secret\n");

  constructor(t: TestContext) {
    mkdirSync(this.workdir);
    process.env.SANDBOXD_STATE_PARENT = this.dir;
    t.after(() => rmSync(this.dir, { recursive: true, force: true }));
  }

  write(name: string, text: string): string {
    const path = resolve(this.workdir, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    return path;
  }

  read(name: string): string {
    return readFileSync(resolve(this.workdir, name), "utf8");
  }

  /** A small Node project, with a package to install from beside it, and a policy that can run Node. */
  project(): string[] {
    this.write("package.json", '{"name": "app", "version": "1.0.0"}\n');
    this.write("greeter/package.json", '{"name": "greeter", "version": "1.0.0"}\n');
    this.write("greeter/index.js", "module.exports = (name) => `Hello, ${name}`;\n");
    this.write("app.js", app);
    return ["strict", "node", this.write("../node.yaml", `version: 1\nfilesystem_policy: {read_only: [${dirname(dirname(process.execPath))}]}\n`)];
  }
}

export const app = `const greet = require("greeter");
const name = "nobody";
const server = require("http").createServer((_, response) => response.end(greet(name)));
server.listen(0, "127.0.0.1", () => require("fs").writeFileSync("port", String(server.address().port)));
`;

export const install = "npm install --offline --no-audit --no-fund --no-update-notifier ./greeter";
export const callServer = 'until [ -s port ]; do sleep 0.05; done; curl -sS --noproxy "*" "http://127.0.0.1:$(cat port)"';
