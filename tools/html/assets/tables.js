// The sortable tables of a range, one at a time. Only the first rows become elements.

const FIRST_ROWS = 25;
const MORE_ROWS = 200;

/** @typedef {"symbol" | "image" | "process" | "unit"} Grouping */
/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {"name" | "detail" | "share" | "number"} style
 * @property {(row: number) => string} text
 * @property {ArrayLike<number>} [values] to sort by, in place of the text
 */
/**
 * @typedef {object} TablesOwner
 * @property {(by: Grouping, row: number) => void} onPick
 */

class Tables {
  /** @param {PageData} data @param {Tree} tree @param {TablesOwner} owner */
  constructor(data, tree, owner) {
    this.data = data;
    this.owner = owner;
    /** @type {Cut | null} */
    this.cut = null;
    /** @type {Grouping} */
    this.by = "symbol";
    this.sortColumn = 0;
    this.reversed = false;
    this.limit = FIRST_ROWS;
    this.keys = this.keysIn(tree);

    /** @type {[Grouping, string][]} */
    const tabs = [["symbol", "Symbols"], ["image", "Images"], ["process", "Processes"], ["unit", "Units"]];
    for (const [by, heading] of tabs) {
      const tab = append(byId("tabs"), "button", heading);
      tab.value = by;
      tab.addEventListener("click", () => this.choose(by));
    }
    byId("more").addEventListener("click", () => {
      this.limit += MORE_ROWS;
      this.draw();
    });
  }

  /** @param {Tree} tree */
  keysIn(tree) {
    /** @param {"symbol" | "image"} by @param {number} length */
    const keysOf = (by, length) => ({
      length,
      own: tree.owners((frame) => frame[by]),
      total: tree.outermost((frame) => frame[by], length),
    });
    return { symbol: keysOf("symbol", this.data.symbols.length), image: keysOf("image", this.data.images.length) };
  }

  /** @param {Tree} tree of the cuts that follow */
  setTree(tree) {
    this.keys = this.keysIn(tree);
  }

  /** @param {Cut} cut */
  show(cut) {
    this.cut = cut;
    this.draw();
  }

  /** @param {Grouping} by */
  choose(by) {
    this.by = by;
    this.sortColumn = 0;
    this.reversed = false;
    this.limit = FIRST_ROWS;
    this.draw();
  }

  /** @param {Cut} cut @returns {{own: Sums, total?: Sums}} */
  sums(cut) {
    const { by, data } = this;
    if (by === "process" || by === "unit") {
      const { length } = by === "process" ? data.processes : data.units;
      return { own: cut.origins.grouped(data.origins.map((origin) => origin[by]), length) };
    }
    const keys = this.keys[by], own = cut.own.grouped(keys.own, keys.length);
    if (!data.has_stacks) return { own };
    if (cut.exact) return { own, total: Sums.of(by === "symbol" ? cut.exact.symbols : cut.exact.images) };
    return { own, total: cut.total.grouped(keys.total, keys.length) };
  }

  /** @returns {Column[]} */
  nameColumns() {
    const { symbols, images, processes, units } = this.data;
    /** @type {(heading: string, text: Column["text"], style?: Column["style"]) => Column} */
    const column = (heading, text, style = "name") => ({ heading, text, style });
    if (this.by === "symbol") {
      return [column("Symbol", (row) => symbols[row].name),
        column("Image", (row) => baseName(images[symbols[row].image]), "detail")];
    }
    if (this.by === "image") return [column("Image", (row) => images[row])];
    if (this.by === "unit") return [column("Unit", (row) => units[row])];
    const pids = processes.map(({ pid }) => (pid === null ? -1 : pid));
    return [{ ...column("PID", (row) => (pids[row] < 0 ? "" : `${pids[row]}`), "number"), values: pids },
      column("Process", (row) => processes[row].name),
      column("Program", (row) => processes[row].app, "detail")];
  }

  draw() {
    const { cut } = this;
    if (!cut) return;
    const { own, total } = this.sums(cut), whole = cut.total.count[0];
    /** @type {(heading: string, sums: Sums, mark: string) => Column[]} */
    const amounts = (heading, { samples, count }, mark) => [
      { heading, style: "share", values: count, text: (row) => mark + formatShare(count[row], whole) },
      { heading: "Samples", style: "number", values: samples, text: (row) => mark + formatCount(samples[row]) },
    ];
    const columns = [
      ...amounts(total ? "Self" : "Share", own, ""),
      ...(total ? amounts("Total", total, cut.atLeast ? "≥ " : "") : []),
      ...this.nameColumns(),
    ];
    const { samples } = total || own, rows = [...samples.keys()].filter((row) => samples[row]);
    this.sort(rows, columns[this.sortColumn], samples);

    const table = byId("table");
    table.replaceChildren();
    this.drawHead(append(append(table, "thead"), "tr"), columns);
    const body = append(table, "tbody");
    for (const row of rows.slice(0, this.limit)) this.drawRow(append(body, "tr"), columns, row, whole);
    byId("more").hidden = rows.length <= this.limit;
    byId("row-count").textContent =
      (rows.length > this.limit ? `${formatCount(this.limit)} of ` : "") + formatCounted(rows.length, "row");
    for (const tab of byId("tabs").querySelectorAll("button")) {
      tab.setAttribute("aria-pressed", `${tab.value === this.by}`);
    }
  }

  /** @param {number[]} rows @param {Column} column @param {Float64Array} ties */
  sort(rows, { values, text }, ties) {
    const sign = this.reversed ? -1 : 1;
    /** @type {(a: number, b: number) => number} */
    const compare = values ? (a, b) => values[b] - values[a] : (a, b) => compareText(text(a), text(b));
    rows.sort((a, b) => sign * compare(a, b) || ties[b] - ties[a]);
  }

  /** @param {HTMLElement} line @param {Column[]} columns */
  drawHead(line, columns) {
    columns.forEach(({ heading, style, values }, index) => {
      const cell = append(line, "th", "", style);
      if (index === this.sortColumn) {
        cell.setAttribute("aria-sort", Boolean(values) === this.reversed ? "ascending" : "descending");
      }
      append(cell, "button", heading).addEventListener("click", () => {
        this.reversed = index === this.sortColumn && !this.reversed;
        this.sortColumn = index;
        this.draw();
        byId("table").querySelectorAll("button")[index].focus();
      });
    });
  }

  /** @param {HTMLElement} line @param {Column[]} columns @param {number} row @param {number} whole */
  drawRow(line, columns, row, whole) {
    for (const { style, text, values } of columns) {
      const cell = append(line, "td", style === "name" ? "" : text(row), style);
      if (style === "share" && values) cell.style.setProperty("--part", `${100 * values[row] / whole}%`);
      if (!values) cell.title = shorten(text(row), LONGEST_SHOWN);
      if (style === "name") {
        append(cell, "button", text(row)).addEventListener("click", () => this.owner.onPick(this.by, row));
      }
    }
  }
}
