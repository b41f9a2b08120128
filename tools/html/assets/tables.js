// A profile's tables, one at a time. Key of the view: table.

/** @typedef {"symbol" | "image" | Owner} Grouping */

/** @type {Record<Grouping, [tab: string, heading: string]>} */
const GROUPINGS = {
  symbol: ["Symbols", "Symbol"],
  image: ["Images", "Image"],
  process: ["Processes", "Process"],
  unit: ["Units", "Unit"],
  command: ["Commands", "Command"],
  host: ["Hosts", "Host"],
  state: ["States", "State"],
};

class ProfileTables {
  /** @param {Address} address @param {Table} table @param {PageOwner["onSource"]} onSource */
  constructor(address, table, onSource) {
    this.address = address;
    this.table = table;
    this.onSource = onSource;
    /** @type {Memo<{own: Int32Array, total: Int32Array}>} Each node's row. */
    this.keys = new Memo();
  }

  /** @param {Shown} shown */
  show(shown) {
    /** @type {Grouping[]} */
    const tabs = ["symbol", "image", "process", ...ownerKinds(shown.data)];
    const by = tabs.find((tab) => tab === this.address.get("table")) || "symbol";
    refill("tabs", (bar) => tabs.forEach((table) => {
      appendButton(bar, GROUPINGS[table][0], () => this.address.change({ table, sort: null, rows: null }))
        .setAttribute("aria-pressed", `${table === by}`);
    }));
    const listing = by === "symbol" || by === "image" ? this.listCode(shown, by) : this.listOwners(shown, by);
    this.table.show({ ...listing, remark: this.address.get("zoom") && "The tables do not follow the zoom." });
  }

  /** @param {Record<string, string>} changes that show in the graph */
  pick(changes) {
    this.address.change(changes);
    byId("flame-heading").scrollIntoView({ block: "nearest" });
  }

  /**
   * Waits are told in seconds, since the number of looks at them says little.
   * @param {Shown} shown @param {string} heading @param {Sums} sums
   * @returns {Column[]}
   */
  static amountColumns({ event, cut }, heading, { samples, count }, mark = "", whole = cut.total.count[0]) {
    return [
      { heading, style: "share", values: count, whole, text: (row) => mark + formatShare(count[row], whole) },
      event.is_wait ?
        { heading: "Seconds", style: "number", values: count, text: (row) => mark + formatMeasure(count[row] / 1e9) } :
        { heading: "Samples", style: "number", values: samples, text: (row) => mark + formatCount(samples[row]) },
    ];
  }

  /**
   * The rows that have samples, the most first.
   * @param {Sums} sums
   */
  static rowsOf({ samples }) {
    return [...samples.keys()].filter((row) => samples[row]).sort((a, b) => samples[b] - samples[a]);
  }

  /** @param {Shown} shown @param {Owner} by @returns {Listing} */
  listOwners(shown, by) {
    const { data, cut } = shown, { processes } = data, { names, ofOrigin } = ownersOf(data, by);
    const sums = (by === "process" ? cut.origins : cut.owners).grouped(ofOrigin, names.length);
    const columns = ProfileTables.amountColumns(shown, "Share", sums, "", sums.count.reduce((a, b) => a + b, 0));
    /** @type {Column} */
    const name = {
      heading: GROUPINGS[by][1], style: "name", text: (row) => names[row],
      onPick: (row) => this.pick({ only: `${by}:${names[row]}` }),
    };
    if (by === "process") {
      const pids = processes.map(({ pid }) => pid ?? -1);
      columns.push({ heading: "PID", style: "number", values: pids, text: (row) => `${processes[row].pid ?? ""}` },
        { ...name, text: (row) => processes[row].name },
        { heading: "Program", style: "detail", text: (row) => processes[row].app });
    } else columns.push(name);
    return { columns, rows: ProfileTables.rowsOf(sums) };
  }

  /** @param {Shown} shown @param {"symbol" | "image"} by @returns {Listing} */
  listCode(shown, by) {
    const { data, tree, cut, match } = shown, list = by === "symbol" ? "symbols" : "images", { length } = data[list];
    const keys = this.keys.get([tree, by], () =>
      ({ own: tree.owners((frame) => frame[by]), total: tree.outermost((frame) => frame[by], length) }));
    const own = cut.own.grouped(keys.own, length);
    const total = cut.exact ? Sums.of(cut.exact[list]) : cut.total.grouped(keys.total, length);
    const columns = data.has_stacks ?
      [...ProfileTables.amountColumns(shown, "Self", own),
        ...ProfileTables.amountColumns(shown, "Total", total, cut.atLeast ? "≥ " : "")] :
      ProfileTables.amountColumns(shown, "Share", own);
    const rows = ProfileTables.rowsOf(data.has_stacks ? total : own), { images, symbols } = data;
    if (by === "image") {
      columns.push({
        heading: "Image", style: "name", text: (row) => images[row],
        onPick: (row) => this.pick({ search: exactQuery("", images[row]) }),
      });
      return { columns, rows, isMarked: (row) => images[row] === match?.matcher.image };
    }
    columns.push(...this.symbolColumns(data));
    if (!match) return { columns, rows };
    /** @param {number} row */
    const matches = (row) => match.matcher.test(symbols[row].name, images[symbols[row].image]);
    const matching = rows.filter(matches);
    // A row that was clicked keeps its neighbours, so that the next can be clicked.
    if (match.matcher.isPick && matching.length === 1) return { columns, rows, isMarked: matches };
    return { columns, rows: matching, before: rows.length };
  }

  /** @param {PageData} data @returns {Column[]} */
  symbolColumns(data) {
    const { symbols, images, frames } = data, { onSource } = this;
    /** @param {number} row */
    const queryOf = (row) => {
      const { name, image } = symbols[row];
      const hasNamesake = frames.some((frame) => frame.name === name && frame.symbol !== row);
      return exactQuery(name, hasNamesake ? images[image] : "");
    };
    /** @type {Column[]} */
    const columns = [
      { heading: "Symbol", style: "name", text: (row) => symbols[row].name,
        onPick: (row) => this.pick({ search: queryOf(row) }) },
      { heading: "Image", style: "detail", text: (row) => baseName(images[symbols[row].image]) },
    ];
    if (!onSource) return columns;
    return [...columns, { heading: "", style: "action", text: () => "Source", onPick: (row) => onSource(data, row) }];
  }
}
