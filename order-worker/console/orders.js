// Finding an order, and its history.

import { get } from "./api.js";
import { badge, card, div, facts, h, table, time } from "./dom.js";

/** @typedef {import("./api.js").Order} Order */

/** @param {Order} order */
const total = (order) =>
  order.points_total === null ? `${order.total} ${order.currency}` : `${order.points_total} points`;

/** @param {Order[]} orders */
export function orderTable(orders) {
  const row = (/** @type {Order} */ order) => [
    h("a", { href: `#/orders/${order.id}` }, h("code", {}, order.id)),
    order.buyer_id,
    total(order),
    badge(order.status),
  ];
  return table(["Order", "Buyer", "Total", "Status"], orders.map(row), "No stored orders.");
}

/** @param {URLSearchParams} query @returns {import("./app.js").View<import("./api.js").Page<Order>>} */
export function orders(query) {
  const wanted = query.get("find") ?? "";
  const input = h("input", {
    className: "grow",
    value: wanted,
    placeholder: "An order's id, or a buyer's",
    ariaLabel: "Order or buyer",
  });
  const search = h("form", { className: "row" }, input, h("button", { className: "primary" }, "Find"));
  search.onsubmit = (event) => {
    event.preventDefault();
    location.hash = `/orders?${new URLSearchParams({ find: input.value.trim() })}`;
  };
  return {
    async load() {
      if (!wanted) return { data: [], next: null };
      // A buyer's id may look like an order's, so both are tried.
      const byId = /^[0-9a-f]{32}$/i.test(wanted) && (await get(`orders/${wanted}`).catch(() => null));
      const ofBuyer = new URLSearchParams({ buyer_id: wanted, newest_first: "true", after: query.get("after") ?? "" });
      return byId ? { data: [byId.order], next: null } : get(`orders?${ofBuyer}`);
    },
    draw: ({ data, next }) => [
      h("h1", {}, "Orders"),
      search,
      wanted !== "" && card(null, orderTable(data)),
      next && h("a", { href: `#/orders?${new URLSearchParams({ find: wanted, after: next })}` }, "Older orders"),
    ],
  };
}

/** @param {string} id @returns {import("./app.js").View<{order: Order, history: import("./api.js").OrderEvent[]}>} */
export function order(id) {
  return {
    load: () => get(`orders/${encodeURIComponent(id)}`),
    draw({ order, history }) {
      const rows = facts([
        ["Sale", h("a", { href: `#/sales/${order.sale_id}` }, order.sale_id)],
        ["Buyer", order.buyer_id],
        ["Variant", order.variant],
        ["Quantity", order.quantity],
        ["Total", total(order)],
        ["Accepted", time(order.created_at)],
        ["Pay by", order.pay_by && time(order.pay_by)],
        ["Payment", order.payment_ref],
        ["Email", order.email],
        ["Metadata", order.metadata && JSON.stringify(order.metadata)],
      ]);
      const events = history.map((event) => [time(event.at), event.type, event.actor, event.reason, event.payment_ref]);
      return [
        div("row", h("h1", {}, order.id), badge(order.status)),
        div("columns", card("History", table(["When", "What", "Who", "Why", "Payment"], events)), card("Order", rows)),
      ];
    },
  };
}
