// One kind of request to `everprof browse`. Only the latest asking counts: an earlier one is
// cancelled, and its answer, should it still come, is dropped.

/** @typedef {Record<string, string | number | undefined>} Asked */

/**
 * Throws an Error whose message is for the user.
 * @param {string} path @param {Asked} asked @param {AbortSignal} [signal]
 */
async function fetchFromServer(path, asked, signal) {
  const query = new URLSearchParams({ token: new URLSearchParams(location.search).get("token") || "" });
  for (const [key, value] of Object.entries(asked)) if (value !== undefined && value !== "") query.set(key, `${value}`);
  let response, body;
  try {
    response = await fetch(`${path}?${query}`, { signal });
    body = await response.blob();
  } catch (error) {
    throw new Error("everprof browse does not answer. It may have ended; start it again, and open the new address.");
  }
  if (response.ok) return body;
  const message = (await body.text()).trim().replace(/\.$/, "") || `the server answered ${response.status}`;
  throw new Error(`${message[0].toUpperCase()}${message.slice(1)}.`);
}

/** @template Answer */
class Question {
  /** @param {string} path @param {() => void} onSettled */
  constructor(path, onSettled) {
    this.path = path;
    this.onSettled = onSettled;
    /** What was last asked, as JSON. */
    this.asked = "";
    /** @type {AbortController | null} */
    this.pending = null;
    this.failure = "";
    /** @type {{asked: string, answer: Answer} | null} The last that succeeded. */
    this.last = null;
  }

  /**
   * Returns the answer if it is here. If not, it is pending or has failed.
   * @param {Asked | null} asked null for no longer asking
   */
  ask(asked) {
    const text = JSON.stringify(asked);
    if (text !== this.asked) {
      this.asked = text;
      this.failure = "";
      this.pending?.abort();
      this.pending = null;
      if (asked && this.last?.asked !== text) this.send();
    }
    return this.last?.asked === text ? this.last.answer : null;
  }

  /** Asks the last thing again. */
  async send() {
    const { asked } = this, pending = this.pending = new AbortController();
    let answer = null, failure = "";
    try {
      answer = JSON.parse(await (await fetchFromServer(this.path, JSON.parse(asked), pending.signal)).text());
    } catch (error) {
      failure = /** @type {Error} */ (error).message;
    }
    if (pending !== this.pending) return;
    this.pending = null;
    this.failure = failure;
    if (answer) this.last = { asked, answer };
    this.onSettled();
  }
}
