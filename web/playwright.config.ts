import { execFileSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

const chromium = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser || command -v google-chrome"], { encoding: "utf8" }).trim();

export default defineConfig({
  testDir: "tests",
  workers: 1,
  timeout: 90_000,
  expect: { timeout: 20_000 },
  reporter: "list",
  forbidOnly: true,
  use: {
    viewport: { width: 1360, height: 900 },
    actionTimeout: 20_000,
    launchOptions: { executablePath: chromium, args: ["--disable-quic", "--disable-background-networking", "--disable-component-update"] },
  },
});
