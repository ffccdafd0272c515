// Creating, editing and restocking a sale.

import { call, salePath } from "./api.js";
import { dialog, div, field, h, textArea } from "./dom.js";

/** @typedef {import("./api.js").Sale} Sale @typedef {Record<string, string>} Values */

const ZONE = `In ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;

/** As a datetime-local input wants it. @param {string | null | undefined} instant */
function localText(instant) {
  const date = instant ? new Date(instant) : null;
  return date ? new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19) : "";
}

/** @param {string} label @param {string} name @param {number | null | undefined} value */
const count = (label, name, value, hint = "") =>
  field(label, name, { type: "number", min: "1", value: String(value ?? "") }, hint);

/** @param {Partial<Sale>} sale */
const termFields = (sale) => [
  field("Title", "title", { value: sale.title ?? "", required: true }),
  field("Price", "price", { value: sale.price ?? "", required: true, inputMode: "decimal" }),
  field(
    "Starts",
    "starts_at",
    { type: "datetime-local", step: "1", value: localText(sale.starts_at), required: true },
    ZONE,
  ),
  field("Ends", "ends_at", { type: "datetime-local", step: "1", value: localText(sale.ends_at) }, "Empty for never"),
  count("Units for each buyer", "max_per_buyer", sale.max_per_buyer),
  count("Seconds to pay", "pay_within_seconds", sale.pay_within_seconds, "Empty confirms orders without payment"),
  field("Group", "group", { value: sale.group ?? "" }),
  count("Price in points", "points_price", sale.points_price),
  count(
    "Waiting room: admit a second",
    "admit_per_second",
    sale.waiting_room?.admit_per_second,
    "Empty for no waiting room",
  ),
  count("Proof of work: difficulty", "difficulty", sale.challenge?.difficulty, "Empty for none"),
];

/** @param {Values} values @param {Partial<Sale>} sale @returns {Record<string, unknown>} */
function termsOf(values, sale) {
  const number = (/** @type {string} */ name) => (values[name] ? Number(values[name]) : null);
  const instant = (/** @type {string} */ name) => (values[name] ? new Date(values[name]).toISOString() : null);
  return {
    title: values.title,
    price: values.price,
    starts_at: instant("starts_at"),
    ends_at: instant("ends_at"),
    max_per_buyer: number("max_per_buyer"),
    pay_within_seconds: number("pay_within_seconds"),
    group: values.group || null,
    points_price: number("points_price"),
    waiting_room: values.admit_per_second
      ? { ...sale.waiting_room, admit_per_second: number("admit_per_second") }
      : null,
    challenge: values.difficulty ? { difficulty: number("difficulty") } : null,
  };
}

/** @param {string} line */
function variantOf(line) {
  const [id, stock, sku] = line.split("=").map((part) => part.trim());
  return { id, stock: stock ? Number(stock) : null, sku: sku || null };
}

export function createSale() {
  const fields = [
    field("Id", "id", { required: true }, "For URLs, like phone-10am"),
    field("SKU", "sku"),
    field("Stock", "stock", { type: "number", min: "0" }),
    field("Currency", "currency", { required: true }, "Like CNY or USD"),
    ...termFields({ starts_at: new Date().toISOString(), max_per_buyer: 1, pay_within_seconds: 1800 }),
    textArea("Variants in place of stock, one on each line: id=stock, or id=stock=SKU", "variants", "", 2),
  ];
  dialog("New sale", [div("fields", ...fields)], "Create", async (values) => {
    const stock = values.stock ? Number(values.stock) : null;
    const variants = values.variants
      ? values.variants
          .split("\n")
          .filter((line) => line.trim())
          .map(variantOf)
      : null;
    const product = { id: values.id, sku: values.sku || null, currency: values.currency, stock, variants };
    const sale = await call("POST", "sales", { ...product, ...termsOf(values, {}) });
    location.hash = `/sales/${sale.id}`;
  });
}

/** Sends only what was changed, so that it cannot undo a colleague's edit. @param {Sale} sale */
export function editSale(sale) {
  const fields = div("fields", ...termFields(sale));
  const before = termsOf(
    Object.fromEntries([...fields.querySelectorAll("input")].map((input) => [input.name, input.value.trim()])),
    sale,
  );
  dialog("Edit the sale", [fields, h("small", {}, "Accepted orders keep their terms.")], "Save", (values) => {
    const changed = Object.entries(termsOf(values, sale)).filter(
      ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]),
    );
    return call("PATCH", salePath(sale.id), Object.fromEntries(changed));
  });
}

/** @param {Sale} sale */
export function restock(sale) {
  const options = sale.variants.map(({ id }) => h("option", { value: id }, id));
  const fields = [
    field(
      "Units to add",
      "delta",
      { type: "number", required: true },
      "Below zero removes units, and stops the sale for a few seconds",
    ),
    options.length > 0 && h("label", {}, "Variant", h("select", { name: "variant" }, ...options)),
  ];
  dialog("Restock", fields, "Restock", ({ delta, variant }) =>
    call("POST", `${salePath(sale.id)}/restock`, { delta: Number(delta), variant }),
  );
}
