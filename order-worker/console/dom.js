// Builds pages from nodes, never from markup, so that nobody's text can become code.

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
export function nodes(children) {
  const shown = children.filter((child) => child !== false && child !== null && child !== undefined);
  return shown.map((child) => (typeof child === "number" ? child.toLocaleString("en") : child));
}

/** @param {string} className @param {...Child} children */
export const div = (className, ...children) => h("div", { className }, ...children);

/** @param {Child} title @param {...Child} children */
export const card = (title, ...children) =>
  h("section", { className: "card" }, title && h("h2", {}, title), ...children);

/** @param {string} state */
export const badge = (state) => h("span", { className: `badge ${state}` }, state.replaceAll("_", " "));

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, className = "") => h("button", { type: "button", onclick, className }, label);

/** In the browser's zone, which it names. @param {string | null} instant */
export function time(instant) {
  const format = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });
  return instant ? h("time", { title: instant }, format.format(new Date(instant))) : "–";
}

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows, empty = "Nothing here.") {
  if (rows.length === 0) return h("p", { className: "soft" }, empty);
  const head = h("tr", {}, ...headings.map((heading) => h("th", {}, heading)));
  return h("table", {}, head, ...rows.map((row) => h("tr", {}, ...row.map((cell) => h("td", {}, cell)))));
}

/** Rows without a value are left out. @param {[string, Child][]} rows */
export function facts(rows) {
  const filled = rows.filter(([, value]) => nodes([value]).length > 0);
  return h("dl", {}, ...filled.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @param {string} label @param {string} name @param {Partial<HTMLInputElement>} properties */
export function field(label, name, properties = {}, hint = "") {
  return h("label", {}, label, h("input", { name, autocomplete: "off", ...properties }), hint && h("small", {}, hint));
}

/** @param {string} label @param {string} name @param {string} value */
export const textArea = (label, name, value, rows = 3) => h("label", {}, label, h("textarea", { name, value, rows }));

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * A form that shows why it failed, and keeps what was typed.
 * @param {Child[]} content
 * @param {string} action
 * @param {(values: Record<string, string>) => Promise<unknown>} submit
 * @param {Child} otherButton
 */
export function form(content, action, submit, otherButton = null) {
  const problem = h("p", { className: "warning", role: "alert", hidden: true });
  const go = h("button", { className: "primary" }, action);
  const element = h("form", { className: "stack" }, ...content, problem, div("row end", otherButton, go));
  element.onsubmit = async (event) => {
    event.preventDefault();
    go.disabled = true;
    try {
      await submit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value).trim()])));
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: messageOf(error) });
    }
    go.disabled = false;
  };
  return element;
}

/**
 * @param {string} title
 * @param {Child[]} content
 * @param {string} action
 * @param {(values: Record<string, string>) => Promise<unknown>} submit
 */
export function dialog(title, content, action, submit) {
  const element = h("dialog", { onclose: () => element.remove() });
  const done = async (/** @type {Record<string, string>} */ values) => {
    await submit(values);
    element.close();
    dispatchEvent(new Event("changed"));
  };
  element.append(
    form(
      [h("h1", {}, title), ...content],
      action,
      done,
      button("Close", () => element.close()),
    ),
  );
  document.body.append(element);
  element.showModal();
}
