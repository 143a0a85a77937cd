import { existsSync } from "node:fs";
import { expect, type Page } from "@playwright/test";
import { test } from "./demo";

async function typeAtEnd(page: Page, editor: string, text: string) {
  await page.getByRole("textbox", { name: editor }).click();
  await page.keyboard.press("Control+End");
  await page.keyboard.insertText(text);
}

test("checkboxes edit the file, and saving shows what gets wider", async ({ page, demo }) => {
  await page.goto(`${demo.url}#/policies?file=coder.yaml`);
  const check = page.getByRole("status", { name: "Check" });
  await expect(check).toContainText(/Valid \d+ rules/);
  await page.getByRole("checkbox", { name: /Ask instead of failing/ }).click();
  await page.getByRole("checkbox", { name: /Limit time/ }).click();
  await expect(page.getByRole("checkbox", { name: /Limit time/ })).not.toBeChecked();
  await page.getByRole("checkbox", { name: /^host/ }).click();
  await page.getByLabel("host (host)").fill("db.example.com");
  await page.getByLabel("port (port)").fill("5432");
  await page.keyboard.press("Enter");

  await page.getByLabel("Host", { exact: true }).fill("db.example.com:5432");
  await expect(page.getByRole("status", { name: "Answer" })).toContainText("allow");
  await page.getByRole("tab", { name: "Test a file" }).click();
  await page.getByRole("textbox", { name: "File" }).fill(".env");
  await expect(page.getByRole("status", { name: "Answer" })).toContainText(/deny.*protect\.hidden/);
  expect(demo.read("policies/coder.yaml")).not.toContain("db.example.com");

  await page.getByRole("button", { name: "Save…" }).click();
  await expect(page.getByRole("region", { name: "Gets wider" })).toContainText("db.example.com:5432");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByText("Saved coder.yaml.")).toBeVisible();
  expect(demo.read("policies/coder.yaml")).toMatch(/^# The agent that writes[^]*# exchange rates[^]*on_violation: ask\n$/);
});

test("the editor checks as one types, and refuses to save over another's change", async ({ page, demo }) => {
  await page.goto(`${demo.url}#/policies?file=analyst.yaml&view=yaml`);
  const check = page.getByRole("status", { name: "Check" });
  await typeAtEnd(page, "Policy", "limts: {}");
  await expect(check).toContainText(/line 5.*did you mean "limits"/);
  await expect(page.locator(".cm-lint-marker-error")).toHaveCount(1);
  await page.keyboard.press("Control+z");
  await typeAtEnd(page, "Policy", "limits: {pids: 99}");
  await expect(check).toContainText("Valid");

  // A look at another page loses nothing.
  await page.getByRole("link", { name: "Activity" }).click();
  await page.goBack();
  await expect(page.getByRole("textbox", { name: "Policy" })).toContainText("pids: 99");

  demo.write("policies/analyst.yaml", "version: 1\n");
  await page.getByRole("button", { name: "Save…" }).click();
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByRole("alert")).toContainText("has changed since it was read");
  expect(demo.read("policies/analyst.yaml")).toBe("version: 1\n");
});

test("an example asks for its value, and a call is tested against the unsaved rules", async ({ page, demo }) => {
  await page.goto(`${demo.url}#/policies`);
  await page.getByRole("button", { name: "New policy" }).click();
  await page.keyboard.type("support");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Examples…" }).click();
  await page.getByRole("radio", { name: /Writes need approval/ }).check();
  await page.getByLabel("The host").fill("forge.example.com");
  await page.getByRole("button", { name: "Add to the rules" }).click();
  await expect(page.getByRole("status", { name: "Check" })).toContainText("2 in Cedar");

  await page.getByRole("tab", { name: "Test a call" }).click();
  await page.getByLabel("Kind").selectOption("POST");
  await page.getByLabel("Server").fill("forge.example.com");
  await page.getByLabel("URL").fill("/tickets/7");
  await expect(page.getByRole("status", { name: "Answer" })).toContainText(/requires approval.*forge\.example\.com\/tickets\/7.*approve-writes/);

  await typeAtEnd(page, "Cedar rules", 'permit (principal, action, resource) when { resource.methd == "GET" };');
  await expect(page.getByRole("status", { name: "Check" })).toContainText(/Warning.*support\.cedar, line \d+.*methd/);

  await page.getByRole("button", { name: "Examples…" }).click();
  await page.getByRole("radio", { name: /No HTTP/ }).check();
  await page.getByRole("button", { name: "Replace the rules" }).click();
  await expect(page.getByRole("status", { name: "Answer" })).toContainText("This agent makes no HTTP requests. (no-http)");
  await page.getByRole("button", { name: "Save…" }).click();
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByText("Saved support.yaml.")).toBeVisible();
  expect(demo.read("policies/support.cedar")).not.toContain("approval");
  expect((await demo.sandboxd("policy", "validate", "../policies/support.yaml")).status).toBe(0);
});

test("a guardrail is made from an example, cannot permit, and is deleted", async ({ page, demo }) => {
  const file = "shop/.sandboxd/guardrails/no-merging.cedar";
  await page.goto(`${demo.url}#/guardrails`);
  await page.getByRole("link", { name: "New guardrail" }).click();
  await typeAtEnd(page, "Guardrail rules", "permit (principal, action, resource);");
  await expect(page.getByRole("status", { name: "Check" })).toContainText("a guardrail cannot permit");
  await expect(page.getByRole("button", { name: "Save" })).toBeDisabled();

  await page.getByRole("button", { name: "Examples…" }).click();
  await page.getByRole("radio", { name: /No merging/ }).check();
  await page.getByRole("button", { name: "Replace the rules" }).click();
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("navigation", { name: "Guardrails" })).toContainText("no-merging.cedar2 rules");
  expect(demo.read(file)).toContain("no-merge");

  await typeAtEnd(page, "Guardrail rules", "// Agreed with the team.\n");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(() => expect(demo.read(file)).toContain("Agreed with the team")).toPass();
  await page.getByRole("button", { name: "Delete…" }).click();
  await page.getByRole("button", { name: "Delete", exact: true }).click();
  await expect(page.getByText("Deleted no-merging.cedar.")).toBeVisible();
  expect(existsSync(`${demo.dir}/${file}`)).toBe(false);
});
