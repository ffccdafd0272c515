import assert from "node:assert/strict";

import { admin, inBrowser, shop } from "./browser.js";

await inBrowser(async (open) => {
  const room = { waiting_room: { admit_per_second: 1 }, challenge: { difficulty: 5 } };
  const starts_at = new Date(Date.now() + 600_000).toISOString();
  await admin("POST", "sales", {
    id: "sneakers",
    title: "Sneakers",
    price: "899",
    currency: "CNY",
    stock: 1,
    starts_at,
    ...room,
  });
  const visit = () => open(`${process.env.PAGE}/?sale=sneakers`, { width: 480, height: 560 });
  const see = async (page, text, picture) => {
    await page.getByText(text).first().waitFor();
    await page.screenshot({ path: `storefront-${picture}.png` });
  };

  const early = await visit();
  await see(early, /Opens in (9|10):/, "countdown");
  await admin("PATCH", "sales/sneakers", { starts_at: new Date().toISOString() });
  await Promise.all(Array.from({ length: 60 }, (_, buyer) => shop("sales/sneakers/queue", undefined, `u${buyer}`)));
  const late = await visit();
  await see(late, "You are number", "waiting");
  await early.reload();

  // The first purchase arrives and its answer is lost; the second is turned away; the third gets through.
  const keys = [];
  await early.route("**/sneakers/orders", async (route) => {
    keys.push(route.request().headers()["idempotency-key"]);
    if (keys.length === 1) await route.fetch().then(() => route.abort());
    else if (keys.length === 2) await route.fulfill({ status: 503, headers: { "Access-Control-Allow-Origin": "*" } });
    else await route.continue();
  });
  await see(early, "It is your turn", "turn");
  await early.getByRole("button", { name: "Buy" }).click();
  await see(early, "Pay 899.00 CNY", "pay");
  assert.deepEqual([keys.length, new Set(keys).size], [3, 1]);

  await late.reload();
  await see(late, "Unpaid orders may still come back", "sold-out");
  await early.reload();
  await early.getByRole("button", { name: "Pay" }).click();
  await see(early, "Paid. Thank you!", "paid");
});
