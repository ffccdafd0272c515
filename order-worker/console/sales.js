// All sales, by group.

import { call, get } from "./api.js";
import { badge, button, card, dialog, div, h, table, time } from "./dom.js";
import { createSale } from "./sale-forms.js";

/** @typedef {import("./api.js").Sale} Sale */

const STATES = ["all", "open", "scheduled", "sold_out", "paused", "ended"];

/** @param {Sale} sale */
export function meter(sale) {
  const parts = /** @type {const} */ (["paid", "unpaid", "queued"]).map((name) => {
    const part = h("i", { className: name, title: `${sale[name]} ${name}` });
    part.style.width = `${(100 * sale[name]) / Math.max(1, sale.stock)}%`;
    return part;
  });
  return div("meter", ...parts);
}

/** @param {Sale} sale */
export const stateBadge = (sale) =>
  badge(sale.frozen !== "no" ? "frozen" : sale.rebuilding ? "rebuilding" : sale.state);

/** @param {string | null} group @param {Sale[]} members */
function groupCard(group, members) {
  const row = (/** @type {Sale} */ sale) => [
    div("", h("a", { href: `#/sales/${sale.id}` }, sale.title), h("small", {}, sale.id)),
    stateBadge(sale),
    time(sale.starts_at),
    `${sale.price} ${sale.currency}`,
    h("span", {}, sale.available, " of ", sale.stock),
    meter(sale),
  ];
  const switches = ["Pause", "Resume"].map((verb) => {
    const act = () => call("POST", `groups/${encodeURIComponent(group ?? "")}/${verb.toLowerCase()}`);
    return group !== null && button(`${verb} group`, () => dialog(`${verb} every sale of ${group}?`, [], verb, act));
  });
  const head = div("row", h("h2", { className: "grow" }, group ?? "No group"), ...switches);
  return div(
    "sales",
    card(null, head, table(["Sale", "State", "Starts", "Price", "Available", "Sold"], members.map(row))),
  );
}

/** @param {URLSearchParams} query @returns {import("./app.js").View<import("./api.js").Page<Sale>>} */
export function sales(query) {
  const state = query.get("state") ?? "all";
  const filter = (/** @type {string} */ name) => {
    const element = button(name.replace("_", " "), () => (location.hash = name === "all" ? "/" : `/?state=${name}`));
    return Object.assign(element, { ariaPressed: String(name === state) });
  };
  return {
    load: () => get(`sales?limit=200&${query}`),
    draw({ data, next }) {
      const groups = [...Map.groupBy(data, (sale) => sale.group)];
      const more = new URLSearchParams({ ...Object.fromEntries(query), after: next ?? "" });
      return [
        div(
          "row",
          h("h1", { className: "grow" }, "Sales"),
          ...STATES.map(filter),
          button("New sale", createSale, "primary"),
        ),
        ...groups.map(([group, members]) => groupCard(group, members)),
        data.length === 0 && card(null, "No sales here."),
        next && h("a", { href: `#/?${more}` }, "More sales"),
      ];
    },
  };
}
