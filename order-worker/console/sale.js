// One sale, live.

import { call, get, salePath } from "./api.js";
import { chart } from "./chart.js";
import { badge, button, card, dialog, div, facts, h, messageOf, table, time } from "./dom.js";
import { orderTable } from "./orders.js";
import { editSale, restock } from "./sale-forms.js";
import { meter, stateBadge } from "./sales.js";

/**
 * @typedef {import("./api.js").Sale} Sale
 * @typedef {{ok: boolean | null, faults: string[], at: string}} Audit
 * @typedef {{at: string, operator: string, action: string}} Action
 * @typedef {{sale: Sale, orders: import("./api.js").Order[], actions: Action[], activity: import("./chart.js").Activity, audit: Audit | null}} Data
 */

// The chart and the audit read every order of the sale, so they are not fetched with each refresh.
const CHART_REFRESH_MS = 5000;

/** @param {string} id @returns {import("./app.js").View<Data>} */
export function sale(id) {
  const path = salePath(id);
  /** @type {Audit | null} */
  let audit = null;
  let charted = { at: 0, newest: "", activity: { from: "", step_seconds: 1, orders: [] } };

  const runAudit = async () => {
    audit = null;
    const found = await get(`${path}/audit`).catch((error) => ({ ok: null, faults: [messageOf(error)] }));
    audit = { ...found, at: new Date().toISOString() };
    dispatchEvent(new Event("changed"));
  };
  runAudit();

  return {
    async load() {
      const pages = [`${path}/orders?newest_first=true&limit=6`, `actions?sale=${id}&limit=5`];
      const [sale, orders, actions] = await Promise.all([path, ...pages].map(get));
      const newest = orders.data[0]?.id ?? "";
      if (newest !== charted.newest && Date.now() - charted.at > CHART_REFRESH_MS) {
        charted = { at: Date.now(), newest, activity: await get(`${path}/activity`) };
      }
      return { sale, orders: orders.data, actions: actions.data, activity: charted.activity, audit };
    },
    draw: ({ sale, orders, actions, activity, audit }) => [
      heading(sale),
      sale.frozen !== "no" && h("p", { className: "warning" }, FROZEN[sale.frozen]),
      units(sale),
      div(
        "columns",
        div(
          "stack",
          card("Orders over time", chart(activity)),
          sale.variants.length > 0 &&
            card(
              "Variants",
              table(
                ["Variant", "SKU", "Available", "Stock"],
                sale.variants.map((v) => [v.id, v.sku, v.available, v.stock]),
              ),
            ),
          card("Latest orders", orderTable(orders)),
          card(
            "Operators",
            table(
              ["When", "Who", "What"],
              actions.map((action) => [time(action.at), action.operator, action.action]),
            ),
          ),
        ),
        div("stack", health(sale, audit, runAudit), waitingRoom(sale), terms(sale)),
      ),
    ],
  };
}

/** @type {Record<string, string>} */
const FROZEN = {
  until_replay:
    "MySQL is behind the other stores. Run `order-worker replay`, send the lost payments again, and resume.",
  until_resume: "The replay is done. Send the lost payments again, and resume.",
};

/** @param {Sale} sale */
function heading(sale) {
  const verb = sale.state === "paused" || sale.frozen !== "no" ? "Resume" : "Pause";
  const toggle = () =>
    dialog(`${verb} ${sale.title}?`, [], verb, () => call("POST", `${salePath(sale.id)}/${verb.toLowerCase()}`));
  const name = div(
    "grow",
    div("row", h("h1", {}, sale.title), stateBadge(sale)),
    h("small", {}, [sale.id, sale.group].filter(Boolean).join(" · ")),
  );
  return div(
    "row",
    name,
    button("Edit", () => editSale(sale)),
    button("Restock", () => restock(sale)),
    button(verb, toggle, "primary"),
  );
}

/** @param {Sale} sale */
function units(sale) {
  const figures = /** @type {const} */ (["available", "queued", "unpaid", "paid"]).map((name) =>
    h(
      "div",
      { id: name },
      h("i", { className: name }),
      h("span", { className: "soft" }, name[0].toUpperCase() + name.slice(1)),
      h("b", {}, sale[name]),
    ),
  );
  return card(
    null,
    div("figures", ...figures, div("", h("span", { className: "soft" }, "Stock"), h("b", {}, sale.stock))),
    meter(sale),
  );
}

/** @param {Sale} sale @param {Audit | null} audit @param {() => Promise<void>} runAudit */
function health(sale, audit, runAudit) {
  const explanation = "The sale stops for a few seconds, and is loaded again from MySQL's orders.";
  const repair = () =>
    dialog("Repair the sale?", [explanation], "Repair", () =>
      call("POST", `${salePath(sale.id)}/repair`).then(runAudit),
    );
  const rows = facts([
    ["Audit", audit ? badge(audit.ok === null ? "not run" : audit.ok ? "clean" : "fault") : "running…"],
    ["Audited", audit && time(audit.at)],
    ["In Redis", sale.loaded ? "loaded" : sale.archived ? "archived" : "not loaded"],
    ["Rebuilds", sale.epoch - 1],
  ]);
  const faults = audit?.faults.map((fault) => h("p", { className: "warning" }, fault)) ?? [];
  return card(
    "Health",
    div(
      "stack",
      rows,
      ...faults,
      div("row end", audit?.ok === false && button("Repair", repair), button("Audit again", runAudit)),
    ),
  );
}

/** @param {Sale} sale */
function waitingRoom({ waiting_room: room, joined, admitted }) {
  return (
    room &&
    card(
      "Waiting room",
      facts([
        ["Waiting", joined - admitted],
        ["Admitted", admitted],
        ["Admits a second", room.admit_per_second],
      ]),
    )
  );
}

/** @param {Sale} sale */
function terms(sale) {
  const rows = facts([
    ["Price", `${sale.price} ${sale.currency}`],
    ["In points", sale.points_price],
    ["SKU", sale.sku],
    ["For each buyer", sale.max_per_buyer],
    ["Time to pay", sale.pay_within_seconds ? `${sale.pay_within_seconds} s` : "no payment"],
    ["Starts", time(sale.starts_at)],
    ["Ends", time(sale.ends_at)],
    ["Proof of work", sale.challenge?.difficulty],
  ]);
  return card("Terms", rows);
}
