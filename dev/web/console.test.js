import assert from "node:assert/strict";

import { admin, inBrowser, shop } from "./browser.js";

const HOSTILE = `<img src=x onerror=alert(1)>"'&${"${1}"}/../`;

await inBrowser(async (open) => {
  const page = await open(process.env.PAGE, { width: 1280, height: 900 });
  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
  const see = (text) => page.getByText(text).first().waitFor();
  const fill = async (values) => {
    for (const [name, value] of Object.entries(values)) await page.locator(`[name=${name}]`).fill(value);
  };
  const submit = async (name, values = {}) => {
    await fill(values);
    await press(name, page.getByRole("dialog"));
  };
  const figure = (name, value) => page.locator(`#${name} b`, { hasText: new RegExp(`^${value}$`) }).waitFor();
  const assertInert = async () => assert.equal(await page.locator("main img, dialog img, td b").count(), 0);

  await fill({ key: HOSTILE });
  await press("Sign in");
  await see("needs an admin key");
  await fill({ key: process.env.ADMIN_KEY, operator: `李四 ${HOSTILE}` });
  await press("Sign in");

  await press("New sale");
  const texts = { title: HOSTILE, sku: HOSTILE, group: HOSTILE, variants: `<b>S</b>=5=<b>1</b>` };
  await submit("Create", { id: HOSTILE, price: HOSTILE, currency: HOSTILE, starts_at: "2020-01-02T10:00", ...texts });
  await see("id: must be");
  await submit("Create", { id: "hostile" });
  await see("is not an ISO 4217");
  await submit("Create", { currency: "cny" });
  await see("is not an amount");
  await assertInert();
  await page.screenshot({ path: "console-form.png" });
  await submit("Create", { price: "12.5" });
  await figure("available", 5);
  const created = await admin("GET", "sales/hostile");
  assert.deepEqual(
    [created.title, created.variants[0].id, created.starts_at],
    [HOSTILE, "<b>S</b>", "2020-01-02T02:00:00.000Z"],
  );

  const order = await shop(
    "sales/hostile/orders",
    { email: "ann@example.com", metadata: { [HOSTILE]: HOSTILE } },
    HOSTILE,
  );
  await figure("unpaid", 1);
  await shop(`orders/${order.id}/confirm`, { payment_ref: HOSTILE, reason: HOSTILE });
  await figure("paid", 1);

  await press("Edit");
  await admin("PATCH", "sales/hostile", { max_per_buyer: 3 });
  await submit("Save", { price: "15", admit_per_second: "20" });
  await see("15.00 CNY");
  await see("Admits a second");
  assert.equal((await admin("GET", "sales/hostile")).max_per_buyer, 3, "a colleague's edit is kept");
  await press("Restock");
  await submit("Restock", { delta: "10" });
  await figure("available", 14);
  await press("Pause");
  await submit("Pause");
  await page.locator(".badge.paused").waitFor();
  await page.locator(".badge.clean").waitFor();
  await see(`李四 ${HOSTILE}`);
  await page.locator(".chart rect").first().waitFor();
  await assertInert();
  await page.screenshot({ path: "console-sale.png" });

  await page.getByRole("link", { name: "Sales" }).click();
  await press("Resume group");
  await submit("Resume");
  await press("open");
  await page.getByRole("link", { name: HOSTILE }).waitFor();
  await assertInert();
  await page.screenshot({ path: "console-sales.png" });

  await page.getByRole("link", { name: "Orders" }).click();
  await page.getByLabel("Order or buyer").fill(HOSTILE);
  await press("Find");
  await page.getByRole("link", { name: order.id }).click();
  await see("order.confirmed");
  await assertInert();
  await page.screenshot({ path: "console-order.png" });

  await page.getByRole("link", { name: "Dead letters" }).click();
  await press("Inspect", page.getByRole("row", { name: "unreadable" }));
  assert.match(await page.locator("textarea").inputValue(), /<img src=x/);
  await submit("Replay");
  await see("1 failed again");
  await assertInert();
  await page.screenshot({ path: "console-dead-letter.png" });
  await submit("Close");
  await press("Discard", page.getByRole("row", { name: "unreadable" }));
  await submit("Discard", { note: HOSTILE });
  await press("Inspect", page.getByRole("row", { name: "on hold" }));
  await submit("Replay");
  await see("No open dead letters");

  await press("Sign out");
  await page.reload();
  await see("Admin key");
});
