// A bar chart of orders over time.

import { h } from "./dom.js";

/** @typedef {{from: string, step_seconds: number, orders: number[]}} Activity */

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [720, 190, 48, 10, 22];
const MIN_BARS = 30;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...(Node | string)} children */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {Activity} activity */
export function chart({ from, step_seconds: step, orders }) {
  if (orders.length === 0) return h("p", { className: "soft" }, "No orders yet.");
  const most = Math.max(...orders, 2);
  const grain = Math.max(2, 10 ** Math.floor(Math.log10(most)));
  const top = Math.ceil(most / grain) * grain;
  const slots = Math.max(orders.length, MIN_BARS);
  const x = (/** @type {number} */ index) => LEFT + (index * (WIDTH - LEFT)) / slots;
  const y = (/** @type {number} */ count) => HEIGHT - BOTTOM - (count / top) * (HEIGHT - BOTTOM - TOP);
  const clock = (/** @type {number} */ index) =>
    new Date(Date.parse(from) + index * step * 1000).toLocaleTimeString("en-GB");

  const grid = [0, top / 2, top].flatMap((count) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(count), y2: y(count) }),
    svg("text", { x: LEFT - 8, y: y(count) + 4, "text-anchor": "end" }, count.toLocaleString("en")),
  ]);
  const bars = orders.map((count, index) => {
    const box = { x: x(index) + 1, y: y(count), width: x(1) - x(0) - 2, height: y(0) - y(count), rx: 1.5 };
    return svg("rect", box, svg("title", {}, `${clock(index)}: ${count} orders`));
  });
  const labels = [
    svg("text", { x: LEFT, y: HEIGHT - 4 }, clock(0)),
    svg("text", { x: (LEFT + WIDTH) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, `each bar is ${step} s`),
    svg("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, clock(slots)),
  ];
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Orders over time" },
    ...grid,
    ...bars,
    ...labels,
  );
}
