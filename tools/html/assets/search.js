// The search box and its language. What it holds says all of what is matched, so a row that is
// clicked writes a query that could have been typed. Key of the view: search.

/**
 * @typedef {object} Matcher
 * @property {(name: string, image: string) => boolean} test takes "" for what is in no image
 * @property {boolean} isPick whether it names one function or image, as a click does
 * @property {string} image that it keeps to, or ""
 */

/**
 * The query for just this name, for this image, or for this name in this image.
 * @param {string} name @param {string} image
 */
function exactQuery(name, image = "") {
  return [name && JSON.stringify(name), image && `in ${JSON.stringify(image)}`].filter(Boolean).join(" ");
}

/**
 * "/pattern/" is a regular expression, and exactQuery() shows the forms with quotes. Anything else is
 * plain text, since names are full of brackets and stars, and ignores case unless it has a capital.
 * Throws SyntaxError.
 * @param {string} query
 * @returns {Matcher}
 */
function matcherOf(query) {
  const [exact, ...quoted] = /^("(?:[^"\\]|\\.)+")?(?: *in ("(?:[^"\\]|\\.)+"))?$/.exec(query) || [];
  if (exact) {
    const [wanted, image] = quoted.map((text) => JSON.parse(text || "\"\""));
    /** @type {Matcher["test"]} */
    const isIt = (name, path) => (!wanted || name === wanted) && (!image || [path, baseName(path)].includes(image));
    return { isPick: true, image, test: isIt };
  }
  const [, pattern, flags] = /^\/(.+)\/(i?)$/.exec(query) || [], expression = pattern && new RegExp(pattern, flags);
  const hasCapital = query !== query.toLowerCase();
  /** @param {string} name */
  const test = (name) =>
    (expression ? expression.test(name) : (hasCapital ? name : name.toLowerCase()).includes(query));
  return { isPick: false, image: "", test };
}

class SearchBox {
  /** @param {Address} address */
  constructor(address) {
    const input = field("search");
    this.address = address;
    input.addEventListener("input", () => address.change({ search: input.value, rows: null }, "amend"));
    document.addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement && event.target.type !== "checkbox") return;
      event.preventDefault();
      input.focus();
      input.select();
    });
  }

  /** Shows the view's query, and returns its Matcher if it has one. */
  show() {
    const query = this.address.get("search");
    if (field("search").value !== query) field("search").value = query;
    byId("matched").textContent = "";
    try {
      return query.trim() ? matcherOf(query.trim()) : null;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      byId("matched").textContent = query.trim().startsWith("/") ? "Not a regular expression" : "Not a quoted name";
      return null;
    }
  }
}
