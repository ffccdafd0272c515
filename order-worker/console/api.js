// The admin API. `/openapi.json` has the whole of each type.

/**
 * @typedef {{
 *   id: string, title: string, sku: string | null, price: string, currency: string, points_price: number | null,
 *   state: string, group: string | null, starts_at: string, ends_at: string | null, max_per_buyer: number,
 *   pay_within_seconds: number | null, stock: number, available: number, queued: number, unpaid: number, paid: number,
 *   variants: {id: string, sku: string | null, stock: number, available: number}[],
 *   waiting_room: {admit_per_second: number} | null, challenge: {difficulty: number} | null,
 *   joined: number, admitted: number, epoch: number, loaded: boolean, rebuilding: boolean, frozen: string, archived: boolean
 * }} Sale
 * @typedef {{
 *   id: string, sale_id: string, variant: string | null, buyer_id: string, quantity: number, total: string,
 *   currency: string, points_total: number | null, status: string, created_at: string, pay_by: string | null,
 *   payment_ref?: string, email?: string, metadata?: object
 * }} Order
 * @typedef {{type: string, at: string, actor: string, reason: string, payment_ref: string | null}} OrderEvent
 * @typedef {{
 *   id: string, is_order: boolean, sale_id: string | null, partition: number, offset: number, payload: string,
 *   reason: string, detail: string, state: string, failed_at: string
 * }} DeadLetter
 */

/** @template T @typedef {{data: T[], next: string | null}} Page */

// The key lasts as long as the tab, and no cookie carries it, so no other site can use it.
export const session = {
  key: () => sessionStorage.getItem("key"),
  operator: () => sessionStorage.getItem("operator"),
  /** @param {string} key @param {string} operator */
  open(key, operator) {
    sessionStorage.setItem("key", key);
    sessionStorage.setItem("operator", operator);
  },
  close: () => sessionStorage.clear(),
};

/** A header takes bytes, one for each character. @param {string} text */
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/**
 * @param {string} method
 * @param {string} path
 * @param {object | string} [body] JSON text is sent as it is.
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  const headers = new Headers({ Authorization: `Bearer ${asBytes(session.key() ?? "")}` });
  const operator = session.operator();
  if (operator) headers.set("X-Operator", asBytes(operator));
  const response = await fetch(`admin/v1/${path}`, {
    // A change may rightly take long. A read that hangs would leave old figures on show.
    signal: method === "GET" ? AbortSignal.timeout(30_000) : null,
    method,
    headers,
    body: typeof body === "object" ? JSON.stringify(body) : body,
  });
  const answer = await response.json();
  if (response.status === 401) session.close();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

/** @param {string} path */
export const get = (path) => call("GET", path);

/** @param {string} id */
export const salePath = (id) => `sales/${encodeURIComponent(id)}`;
