// Records that could not be stored.

import { call, get } from "./api.js";
import { button, card, dialog, div, facts, field, h, table, textArea, time } from "./dom.js";

/** @typedef {import("./api.js").DeadLetter} DeadLetter */

/** @param {object | string} request */
async function replay(request) {
  const { failed } = await call("POST", "dead-letters/replay", request);
  if (failed > 0) throw new Error(`${failed} failed again, and stay open with the new reason.`);
}

/** @param {DeadLetter} letter */
function inspect(letter) {
  const where = `partition ${letter.partition}, offset ${letter.offset}`;
  const rows = facts([
    ["Id", letter.id],
    ["Sale", letter.sale_id],
    ["Place", where],
    ["Reason", letter.reason],
    ["Detail", letter.detail],
  ]);
  if (letter.state !== "open")
    return dialog("Dead letter", [rows, h("pre", {}, letter.payload)], "Done", async () => {});
  const record = textArea("The record. Correcting it stops its sale for a few seconds.", "payload", letter.payload, 8);
  dialog("Dead letter", [rows, record], "Replay", ({ payload }) => {
    if (payload === letter.payload.trim()) return replay({ ids: [letter.id] });
    // It must be one JSON value, and is then sent as typed, so that no number in it is rounded.
    JSON.parse(payload);
    return replay(`{"ids": ["${letter.id}"], "payload": ${payload}}`);
  });
}

/** @param {DeadLetter} letter */
function discard(letter) {
  const effect = letter.is_order
    ? "Its buyer was promised this order. It will count as cancelled, and its units go on sale again."
    : "The record is given up.";
  const act = (/** @type {Record<string, string>} */ { note }) =>
    call("POST", "dead-letters/discard", { ids: [letter.id], note: note || null });
  dialog("Discard the dead letter?", [effect, field("Why", "note")], "Discard", act);
}

/** @param {URLSearchParams} query @returns {import("./app.js").View<import("./api.js").Page<DeadLetter>>} */
export function deadLetters(query) {
  const state = query.get("state") ?? "open";
  const filter = (/** @type {string} */ name) =>
    Object.assign(
      button(name, () => (location.hash = `/dead-letters?state=${name}`)),
      { ariaPressed: String(name === state) },
    );
  const replayAll = () => dialog("Replay every open dead letter?", [], "Replay", () => replay({}));
  const row = (/** @type {DeadLetter} */ letter) => [
    time(letter.failed_at),
    letter.sale_id ?? "–",
    div("", letter.reason, h("small", {}, letter.detail)),
    div(
      "row end",
      button("Inspect", () => inspect(letter)),
      letter.state === "open" && button("Discard", () => discard(letter)),
    ),
  ];
  return {
    load: () => get(`dead-letters?${query}`),
    draw: ({ data, next }) => [
      div(
        "row",
        h("h1", { className: "grow" }, "Dead letters"),
        ...["open", "replayed", "discarded"].map(filter),
        button("Replay all", replayAll, "primary"),
      ),
      card(null, table(["Failed", "Sale", "Reason", ""], data.map(row), `No ${state} dead letters.`)),
      next && h("a", { href: `#/dead-letters?state=${state}&after=${next}` }, "More dead letters"),
    ],
  };
}
