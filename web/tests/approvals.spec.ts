import { expect } from "@playwright/test";
import { test } from "./demo";

test("a question appears without a reload, and the agent hears the answer", async ({ page, demo }) => {
  await page.goto(`${demo.url}#/approvals`);
  const waiting = page.getByRole("article").filter({ hasText: "rates.example.org" });
  await expect(waiting).toContainText("Compare our prices");
  await expect(waiting).toContainText(/59:\d\d left/);
  await waiting.getByRole("button", { name: "Allow once" }).click();
  await expect(page.getByText("Nothing is waiting")).toBeVisible();
  await expect(() => expect(demo.read("shop/rates.json")).toContain("EUR")).toPass();

  const refused = demo.run("analyst", "cat ../data/stock.csv");
  await page.getByRole("button", { name: "Refuse…" }).click();
  await expect(page).toHaveTitle("(1) sandboxd");
  await page.keyboard.type("Stock is not part of this task.");
  await page.keyboard.press("Enter");
  expect((await refused).stderr).toContain("Stock is not part of this task.");
  await expect(page.getByText("Nothing is waiting")).toBeVisible();

  const remembered = demo.run("analyst", "cat ../data/prices.csv");
  await page.getByRole("button", { name: "Remember…" }).click();
  await page.getByRole("button", { name: "Approve and remember" }).click();
  expect((await remembered).stdout).toContain("9.50");
  await page.getByRole("region", { name: "In force" }).getByRole("button", { name: "Revoke" }).click();
  await expect(page.getByRole("region", { name: "In force" })).toHaveCount(0);

  const forGood = demo.run("analyst", "cat ../data/prices.csv");
  await page.getByRole("button", { name: "For good…" }).click();
  await page.getByRole("button", { name: "Add and approve" }).click();
  expect((await forGood).status).toBe(0);
  expect(demo.read("policies/analyst.yaml")).toContain("data/prices.csv");
});
