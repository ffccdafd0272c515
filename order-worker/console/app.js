// Signing in, routing, and keeping the page current.

import { get, session } from "./api.js";
import { deadLetters } from "./dead-letters.js";
import { card, div, field, form, h, messageOf, nodes } from "./dom.js";
import { order, orders } from "./orders.js";
import { sale } from "./sale.js";
import { sales } from "./sales.js";

/**
 * A page. It is drawn again only when what it loads has changed, so reading and typing are not disturbed.
 * @template Data
 * @typedef {{load: () => Promise<Data>, draw: (data: Data) => import("./dom.js").Child[]}} View
 */

const REFRESH_MS = 1000;

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @returns {View<any>} */
function viewOfAddress() {
  const address = new URL(location.hash.slice(1) || "/", location.origin);
  const [section, id] = address.pathname.slice(1).split("/");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${section === "sales" ? "" : section}` ? "page" : null;
  }
  if (section === "sales" && id) return sale(id);
  if (section === "orders") return id ? order(id) : orders(address.searchParams);
  return section === "dead-letters" ? deadLetters(address.searchParams) : sales(address.searchParams);
}

function signIn() {
  const fields = [
    field("Admin key", "key", { type: "password", required: true }),
    field("Your name", "operator", {}, "For the record of who did what"),
  ];
  const submit = async (/** @type {Record<string, string>} */ { key, operator }) => {
    session.open(key, operator);
    await get("pipeline").catch((error) => (session.key() ? null : Promise.reject(error)));
    show();
  };
  return div("login", card("Sign in", form(fields, "Sign in", submit)));
}

async function drawPipeline() {
  const { consumer_lag: lag, open_dead_letters: letters, redis_up: redis } = await get("pipeline");
  const figure = (/** @type {string} */ name, /** @type {string | number} */ value, /** @type {boolean} */ bad) =>
    h("span", { className: bad ? "bad" : "" }, `${name} `, h("b", {}, value));
  part("#pipeline").replaceChildren(
    figure("Redis", redis ? "up" : "down", !redis),
    figure("Consumer lag", lag ?? "Kafka is down", lag === null),
    figure("Dead letters", letters, letters > 0),
  );
}

let showing = 0;

async function show() {
  const turn = ++showing;
  const signedIn = session.key() !== null;
  for (const selector of ["nav", "#sign-out", "#pipeline"]) part(selector).hidden = !signedIn;
  part("#trouble").hidden = true;
  part("main").replaceChildren(...(signedIn ? [] : [signIn()]));
  if (!signedIn) return;

  const view = viewOfAddress();
  let drawn = "";
  while (turn === showing) {
    let trouble = "";
    try {
      const [data] = await Promise.all([view.load(), drawPipeline()]);
      if (turn === showing && JSON.stringify(data) !== drawn) part("main").replaceChildren(...nodes(view.draw(data)));
      drawn = JSON.stringify(data);
    } catch (error) {
      trouble = messageOf(error);
    }
    if (turn !== showing) return;
    if (session.key() === null) return show();
    Object.assign(part("#trouble"), { hidden: !trouble, textContent: trouble });
    await new Promise((resume) => {
      addEventListener("changed", resume, { once: true, signal: AbortSignal.timeout(REFRESH_MS) });
      setTimeout(resume, REFRESH_MS);
    });
  }
}

part("#sign-out").onclick = () => {
  session.close();
  show();
};
addEventListener("hashchange", show);
show();
