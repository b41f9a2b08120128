// The view: all that the user has chosen, as keys and values in the URL's fragment. A page draws
// itself from its data and this alone, so Back, a reload, a link and a saved page give the same view.
// Values name things and never number them, since the numbers change with the range. A value that
// makes no sense counts as absent.

/**
 * @typedef {"push" | "amend" | "draft"} Change A "push" is a step that Back undoes. Amendments of the
 * same keys in a row, as in typing, make one step. A draft, as during a drag, is only shown.
 */

class Address {
  /** @param {string} saved the view to open on if the URL has none @param {() => void} onChange */
  constructor(saved, onChange) {
    this.saved = saved;
    this.onChange = onChange;
    this.values = this.read();
    this.amended = "";
    addEventListener("popstate", () => {
      this.values = this.read();
      this.amended = "";
      onChange();
    });
  }

  read() {
    return new URLSearchParams(location.hash.slice(1) || this.saved);
  }

  /** @param {string} key */
  get(key) {
    return this.values.get(key) || "";
  }

  /** @param {string} key @returns {Step | null} */
  span(key) {
    const [, from, to] = (/^(\d{1,14})-(\d{1,14})$/.exec(this.get(key)) || []).map(Number);
    return from < to ? { from_ms: from, to_ms: to } : null;
  }

  /** @param {Record<string, string | boolean | Step | null>} changes what is empty, false or null is removed */
  change(changes, how = /** @type {Change} */ ("push")) {
    for (const [key, value] of Object.entries(changes)) {
      if (!value) this.values.delete(key);
      else if (typeof value === "object") this.values.set(key, `${value.from_ms}-${value.to_ms}`);
      else this.values.set(key, value === true ? "1" : value);
    }
    if (how !== "draft" && `${this.values}` !== `${this.read()}`) {
      const keys = how === "amend" ? Object.keys(changes).join() : "";
      // With nothing after the "#", a reload would give the saved view.
      const fragment = `#${`${this.values}` || (this.saved && "all")}`;
      if (keys && keys === this.amended) history.replaceState(null, "", fragment);
      else history.pushState(null, "", fragment);
      this.amended = keys;
    }
    this.onChange();
  }

  /**
   * Has a checkbox or a menu set the key that is its id.
   * @param {string} id @param {Record<string, null>} dropped keys that lose their meaning by that
   */
  bind(id, dropped = {}) {
    const input = field(id);
    input.addEventListener("change", () =>
      this.change({ [id]: input.type === "checkbox" ? input.checked : input.value, ...dropped }));
  }
}
