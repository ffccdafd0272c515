// One buyer's way through one sale: countdown, waiting room, purchase, payment.

import { Doorbuster, Refusal, sleep, untilFinal } from "./doorbuster.js";

/** @typedef {import("./doorbuster.js").Sale} Sale */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const variants = /** @type {HTMLSelectElement} */ (element("variant"));

/**
 * Shows a step, and resolves with the label of the button that is pressed.
 * @param {string} headline @param {string} detail @param {...string} labels
 * @returns {Promise<string>}
 */
function show(headline, detail = "", ...labels) {
  element("headline").textContent = headline;
  element("detail").textContent = detail;
  return new Promise((pressed) => {
    const buttons = labels.map((label) =>
      Object.assign(document.createElement("button"), { textContent: label, onclick: () => pressed(label) }),
    );
    element("actions").replaceChildren(...buttons);
  });
}

/** @param {number} seconds */
const clock = (seconds) => `${Math.floor(Math.ceil(seconds) / 60)}:${String(Math.ceil(seconds) % 60).padStart(2, "0")}`;

sessionStorage.login ??= JSON.stringify(await untilFinal("shop/login", { method: "POST" }));
const { gateway, buyer, token } = JSON.parse(sessionStorage.login);
const api = new Doorbuster(gateway, token);
const [sales] = await Promise.all([api.sales(), api.setClock()]);
let sale = await api.sale(new URLSearchParams(location.search).get("sale") ?? sales[sales.length - 1].id);

// What a reload must not forget: a purchase whose answer is not known yet, and the order.
const [ATTEMPT, ORDER] = [`attempt:${sale.id}`, `order:${sale.id}`];

async function keepSaleCurrent() {
  for (;;) {
    element("title").textContent = sale.title;
    element("price").textContent = `${sale.price} ${sale.currency}`;
    element("stock").textContent = `${sale.available} of ${sale.stock} left`;
    Object.assign(element("left"), { max: Math.max(1, sale.stock), value: sale.available });
    await sleep(1 + Math.random());
    sale = await api.sale(sale.id);
  }
}

/** Resolves with the pass once the buyer may buy. Without a waiting room there is none. */
async function waitForTurn() {
  for (;;) {
    const place = sale.waiting_room ? await api.join(sale) : null;
    if (place?.pass) return place.pass;
    const state = place?.state ?? sale.state;
    const askAgainAt = Date.now() + 1000 * (place ? (place.poll_after_seconds ?? 30) : 0.2);
    if (state === "open" || (state === "scheduled" && api.secondsUntil(sale.starts_at) <= 0)) return null;
    do {
      const untilStart = Math.max(0, api.secondsUntil(sale.starts_at));
      if (state === "scheduled") show(`Opens in ${clock(untilStart)}`);
      else if (state === "before_start")
        show(`Opens in ${clock(untilStart)}`, "You are in the waiting room. Places are drawn at the start.");
      else if (state === "waiting")
        show(
          `You are number ${place?.position}`,
          `About ${place?.estimated_wait_seconds} s to wait. Reloading keeps your place.`,
        );
      else if (state === "sold_out")
        show("Sold out", place?.units_may_return ? "Unpaid orders may still come back." : "");
      else show(state === "paused" ? "Paused for a moment" : "This sale is over");
      await sleep(0.2);
    } while (Date.now() < askAgainAt);
  }
}

async function purchase() {
  if (!sessionStorage[ATTEMPT]) {
    const pass = await waitForTurn();
    await show(pass ? "It is your turn" : "On sale now", "", "Buy");
    sessionStorage[ATTEMPT] = JSON.stringify({ key: crypto.randomUUID(), pass, variant: variants.value || undefined });
  }
  show("Reserving…");
  try {
    sessionStorage[ORDER] = await api.buy(sale, JSON.parse(sessionStorage[ATTEMPT]));
  } finally {
    sessionStorage.removeItem(ATTEMPT);
  }
}

/** @param {string} id */
async function settle(id) {
  let order = await api.order(id);
  while (order.status === "queued" || order.status === "pending_payment") {
    if (order.pay_by === null) {
      show("It is yours", "We are writing your order down.");
    } else {
      const detail = `Pay by ${new Date(order.pay_by).toLocaleTimeString()}. Order ${id}`;
      const chosen = show("It is yours", detail, `Pay ${order.total} ${order.currency}`, "Cancel");
      const choice = await Promise.race([chosen, sleep(Math.max(5, api.secondsUntil(order.pay_by)))]);
      if (choice === "Cancel") await api.cancel(id);
      else if (choice) await untilFinal(`shop/pay/${id}`, { method: "POST" });
    }
    order = await api.order(id);
  }
  if (order.status === "confirmed") await show("Paid. Thank you!", `Order ${id}`);
  sessionStorage.removeItem(ORDER);
  await show(`Your order is ${order.status}`, "", "Start again");
}

element("who").textContent = `You are ${buyer}. A new tab is another buyer.`;
const link = (/** @type {Sale} */ { id, title }) =>
  Object.assign(document.createElement("a"), { href: `?sale=${id}`, textContent: title });
document.querySelector("nav")?.append(...sales.map(link));
variants.append(...sale.variants.map(({ id }) => new Option(id, id)));
variants.hidden = sale.variants.length === 0;
keepSaleCurrent();
for (;;) {
  try {
    await (sessionStorage[ORDER] ? settle(sessionStorage[ORDER]) : purchase());
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    await show(error.code === "sold_out" ? "Sold out" : "That did not work", error.message, "Look again");
  }
}
