import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { createInterface } from "node:readline";
import { test as base, expect } from "@playwright/test";

const root = resolve(import.meta.dirname, "../..");
const binary = process.env.SANDBOXD_BIN ?? `${root}/bin/sandboxd`;

/** A console that scripts/demo-console has filled with real runs. */
export class Demo {
  constructor(
    readonly url: string,
    readonly readOnlyUrl: string,
    readonly dir: string,
  ) {}

  read(path: string): string {
    return readFileSync(`${this.dir}/${path}`, "utf8");
  }

  write(path: string, text: string): void {
    writeFileSync(`${this.dir}/${path}`, text);
  }

  sandboxd(...args: string[]): Promise<{ status: number; stdout: string; stderr: string }> {
    const options = { cwd: `${this.dir}/shop`, env: { ...process.env, SANDBOXD_STATE_PARENT: this.dir, HOME: `${this.dir}/home` } };
    return new Promise((done) => execFile(binary, args, options, (error, stdout, stderr) => done({ status: Number(error?.code ?? 0), stdout, stderr })).stdin?.end());
  }

  run(policy: string, script: string) {
    return this.sandboxd("run", "--policy", `${this.dir}/policies/${policy}.yaml`, "--", "sh", "-c", script);
  }
}

export const test = base.extend<{ demo: Demo }>({
  demo: async ({ page }, use) => {
    const child = spawn(`${root}/scripts/demo-console`, ["--json"], { env: { ...process.env, SANDBOXD_BIN: binary }, stdio: ["ignore", "pipe", "ignore"] });
    const [line] = (await once(createInterface(child.stdout), "line")) as [string];
    const links = JSON.parse(line) as { url: string; read_only_url: string };
    const about = (await (await fetch(`${links.url}api/about`)).json()) as { workdir: string };

    // No test may end with the page having broken, been stopped by its own policy, or left the console.
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).origin !== new URL(links.url).origin && faults.push(request.url()));

    await use(new Demo(links.url, links.read_only_url, dirname(about.workdir)));
    child.kill();
    await once(child, "exit");
    expect(faults).toEqual([]);
  },
});
