import { expect } from "@playwright/test";
import { test } from "./demo";

test("runs appear live, can be searched, and keep their place in a reload", async ({ page, demo }) => {
  await page.goto(demo.url);
  const runs = page.getByRole("region", { name: "Runs" });
  await expect(runs.getByRole("link", { name: "grep -rn total src" })).toBeVisible();
  await expect(page.getByRole("region", { name: "By host" })).toContainText("get.example.net:443");
  await expect(page.getByRole("link", { name: /The policy of coder changed/ })).toHaveCount(1);

  await demo.run("coder", "echo fresh");
  await expect(runs.getByRole("link", { name: "echo fresh" })).toBeVisible();

  await page.keyboard.press("/");
  await page.keyboard.type("paste.example");
  await expect(runs.getByRole("link")).toHaveCount(1);
  await page.reload();
  await runs.getByRole("link").click();
  await page.reload();
  await expect(page.getByRole("tabpanel")).toContainText("No fix is offered");
  await page.getByRole("tab", { name: "Denials" }).focus();
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("ArrowRight");
  await expect(page.getByRole("tabpanel")).toContainText("curl -sS -d @README.md");

  await page.goto(`${demo.url}#/activity?q=nothing-has-this`);
  await page.getByRole("link", { name: "Clear the filters" }).click();
  await expect(page.getByRole("searchbox")).toHaveValue("");
  await page.getByRole("button", { name: "Stop session" }).click();
  await page.getByRole("button", { name: "Stop it" }).click();
  await expect(page.getByRole("region", { name: "Sessions" })).toHaveCount(0);
  expect((await demo.sandboxd("session", "show", "dev")).status).toBe(1);
});

test("a run's diff is shown, and undone unless that would lose something", async ({ page, demo }) => {
  await page.goto(`${demo.url}#/activity?q=sed&only=changed`);
  await page.getByRole("link", { name: /^sed -i/ }).click();
  await page.getByRole("tab", { name: "Changed files" }).click();
  await expect(page.locator(".diff .added").last()).toHaveText("+    return round(sum(item.price for item in items), 2)");

  demo.write("shop/README.md", "Mine.\n");
  await page.getByRole("button", { name: "Undo this run" }).click();
  await page.getByRole("button", { name: "Undo", exact: true }).click();
  await expect(page.getByRole("alert")).toContainText(/README\.md \w/);
  await page.keyboard.press("Escape");
  expect(demo.read("shop/src/cart.py")).toContain("round");

  await page.getByRole("button", { name: "Undo this file" }).last().click();
  await page.getByRole("button", { name: "Undo", exact: true }).click();
  await expect(page.getByText("Restored 1 path.")).toBeVisible();
  expect(demo.read("shop/src/cart.py")).not.toContain("round");
  expect(demo.read("shop/README.md")).toBe("Mine.\n");
});

test("a denied action is allowed after its narrow change is shown", async ({ page, demo }) => {
  await page.goto(`${demo.url}#/activity?q=head`);
  await page.getByRole("link", { name: /^head / }).click();
  await page.getByRole("button", { name: "Allow…" }).click();
  await expect(page.getByRole("region", { name: "Gets wider" }).getByRole("listitem")).toHaveText([/data\/prices\.csv/]);
  await page.getByRole("button", { name: "Save to the policy" }).click();
  await expect(page.getByText("Saved coder.yaml")).toBeVisible();

  expect(demo.read("policies/coder.yaml")).toContain("  rates: # exchange rates, for the price tests\n");
  expect((await demo.run("coder", "cat ../data/prices.csv")).status).toBe(0);
  expect((await demo.run("coder", "cat ../data/stock.csv")).status).toBe(1);
  await page.goto(demo.url);
  await expect(page.getByRole("region", { name: "Changes made in the console" })).toContainText("save policy");
});

test("what a hostile tool writes stays text", async ({ page, demo }) => {
  const markup = "<img src=x onerror=alert(1)>";
  await demo.run("coder", `printf '%s\\033[2J\\n' '<script>alert(2)</script>' >'${markup}\u202egnp.sh'`);
  await page.goto(`${demo.url}#/activity?q=onerror`);
  await page.getByRole("link", { name: /printf/ }).click();
  const files = page.getByRole("tabpanel");
  await expect(files.locator("summary")).toContainText(`${markup}U+202Egnp.sh`);
  await expect(files.locator(".added")).toHaveText("+<script>alert(2)</script>\\x1b[2J");
  await expect(page.locator("main img, main script")).toHaveCount(0);
  expect(await page.locator("main").textContent()).not.toMatch(/\u202e/);
});

test("a diff of 10,000 files comes a page at a time", async ({ page, demo }) => {
  await demo.run("coder", "mkdir many; cd many; for i in $(seq 10000); do echo $i >f$i; done");
  await page.goto(`${demo.url}#/activity?q=seq`);
  await page.getByRole("link", { name: /mkdir many/ }).click();
  await expect(page.getByText("1–100 of 10,001")).toBeVisible();
  await page.getByRole("searchbox").fill("f9876");
  await page.getByText("many/f9876").click();
  await expect(page.locator("details.file")).toHaveCount(1);
});

test("the read-only link changes nothing, and a narrow, dark window fits", async ({ page, demo }) => {
  await page.setViewportSize({ width: 380, height: 800 });
  await page.emulateMedia({ colorScheme: "dark" });
  for (const [name, shows] of [["activity", "Denials over time"], ["approvals", "rates.example.org"], ["policies", "Common rules"], ["guardrails", "no-forced-push"]] as const) {
    await page.goto(`${demo.readOnlyUrl}#/${name}`);
    await expect(page.locator("main")).toContainText(shows);
    await expect(page.getByRole("button", { name: /^(Stop|Allow|Refuse|Save|New|Delete)/ })).toHaveCount(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(380);
  }
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(16, 19, 22)");
});
