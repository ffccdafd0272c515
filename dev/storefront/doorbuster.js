// A browser's client for the gateway. Copy it: the retries are the part that matters.

/**
 * @typedef {{
 *   id: string, title: string, price: string, currency: string, state: string, stock: number, available: number,
 *   starts_at: string, variants: {id: string}[], waiting_room: object | null, challenge: object | null
 * }} Sale
 * @typedef {{id: string, sale_id: string, status: string, total: string, currency: string, pay_by: string | null}} Order
 * @typedef {{
 *   state: string, position: number | null, estimated_wait_seconds: number | null, poll_after_seconds: number | null,
 *   units_may_return: boolean, pass: string | null
 * }} Place
 */

/** A final answer that is not a success. */
export class Refusal extends Error {
  /** @param {{code: string, detail: string, order_id?: string}} problem */
  constructor(problem) {
    super(problem.detail);
    this.code = problem.code;
    this.orderId = problem.order_id;
  }
}

/** @param {number} seconds */
export const sleep = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));

/**
 * Sends the very same request until its answer is final. No answer, a 408, a 429 and a 5xx are not: the
 * purchase may have been accepted all the same, and only asking again tells.
 * @param {string} url
 * @param {RequestInit} init
 * @returns {Promise<any>}
 */
export async function untilFinal(url, init = {}) {
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(url, { ...init, signal: AbortSignal.timeout(20_000) }).catch(() => null);
    const body =
      response && response.status < 500 && ![408, 429].includes(response.status)
        ? await response.json().catch(() => null)
        : null;
    if (body && response?.ok) return body;
    if (body) throw new Refusal(body);
    // The random part keeps a crowd that failed together from coming back together.
    await sleep(Number(response?.headers.get("Retry-After") ?? 0) + Math.random() * Math.min(8, 2 ** attempt / 2));
  }
}

export class Doorbuster {
  #clockOffset = 0;

  /** @param {string} gateway @param {string} token The buyer's JWT, from the shop's own login. */
  constructor(gateway, token) {
    this.gateway = gateway;
    this.token = token;
  }

  /** @param {string} method @param {string} path @param {Record<string, string>} headers @param {string} [body] */
  #asBuyer(method, path, headers = {}, body = undefined) {
    return untilFinal(`${this.gateway}/v1/${path}`, {
      method,
      body,
      headers: { Authorization: `Bearer ${this.token}`, ...headers },
    });
  }

  /** A countdown must follow the clock that opens the sale, and not the visitor's. */
  async setClock() {
    const { unix_ms: now } = await untilFinal(`${this.gateway}/v1/time`);
    this.#clockOffset = now - Date.now();
  }

  /** @param {string} instant */
  secondsUntil = (instant) => (Date.parse(instant) - Date.now() - this.#clockOffset) / 1000;

  /** Without a token, so that a CDN can answer. @returns {Promise<Sale[]>} */
  sales = async () => (await untilFinal(`${this.gateway}/v1/sales`)).data;

  /** @param {string} id @returns {Promise<Sale>} */
  sale = (id) => untilFinal(`${this.gateway}/v1/sales/${encodeURIComponent(id)}`);

  /** Joining again keeps the place, so it serves as the poll too. @param {Sale} sale @returns {Promise<Place>} */
  join = (sale) => this.#asBuyer("POST", `sales/${sale.id}/queue`);

  /** @param {string} id @returns {Promise<Order>} */
  order = (id) => this.#asBuyer("GET", `orders/${id}?wait=10`);

  /** @param {string} id @returns {Promise<Order>} */
  cancel = (id) => this.#asBuyer("POST", `orders/${id}/cancel`);

  /**
   * @param {Sale} sale
   * @param {{key: string, pass?: string | null, variant?: string}} attempt Keep the key until the answer is final.
   * @returns {Promise<string>} The order's id.
   */
  async buy(sale, { key, pass, variant }) {
    /** @type {Record<string, string>} */
    const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
    if (pass) headers["X-Sale-Pass"] = pass;
    if (sale.challenge) headers["X-Sale-Proof"] = await solve(await this.#asBuyer("GET", `sales/${sale.id}/challenge`));
    try {
      return (
        await this.#asBuyer(
          "POST",
          `sales/${sale.id}/orders`,
          headers,
          JSON.stringify({ variant, expected_unit_price: sale.price }),
        )
      ).id;
    } catch (error) {
      // The buyer has won already, perhaps in another tab.
      if (error instanceof Refusal && error.orderId) return error.orderId;
      throw error;
    }
  }
}

/**
 * Solves an ALTCHA challenge. ALTCHA's own widget does the same in several threads.
 * @param {{parameters: {nonce: string, salt: string, cost: number, keyLength: number, keyPrefix: string}}} challenge
 */
async function solve(challenge) {
  const { nonce, salt, cost, keyLength, keyPrefix } = challenge.parameters;
  const bytes = (/** @type {string} */ hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
  for (let counter = 0; ; counter++) {
    const guess = await crypto.subtle.importKey(
      "raw",
      bytes(nonce + counter.toString(16).padStart(8, "0")),
      "PBKDF2",
      false,
      ["deriveBits"],
    );
    const bits = await crypto.subtle.deriveBits(
      { name: "PBKDF2", hash: "SHA-256", salt: bytes(salt), iterations: cost },
      guess,
      keyLength * 8,
    );
    const derivedKey = Array.from(new Uint8Array(bits), (byte) => byte.toString(16).padStart(2, "0")).join("");
    if (derivedKey.startsWith(keyPrefix)) return btoa(JSON.stringify({ challenge, solution: { counter, derivedKey } }));
  }
}
