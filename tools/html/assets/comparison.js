// Two profiles compared: a flame graph coloured by change, and every function's change in a table.
// Key of the view: widths.

/** @param {number} value */
function formatSigned(value) {
  return `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;
}

class Comparison {
  /** @param {Address} address @param {FlameGraph} flame @param {Table} table */
  constructor(address, flame, table) {
    this.address = address;
    this.flame = flame;
    this.table = table;
    /** @type {Memo<Tree>} */
    this.tree = new Memo();
    address.bind("widths");
  }

  /** @param {DiffData} data @param {Matcher | null} matcher */
  show(data, matcher) {
    const facts = byId("sides");
    facts.replaceChildren();
    const cost = data.whole && `${data.event}, ${data.whole}`;
    for (const [label, text] of [["Base", data.sides[0].text], ["New", data.sides[1].text], ["Cost", cost]]) {
      if (text) append(append(facts, "p", ""), "b", `${label}: `).after(text);
    }
    byId("measure").textContent =
      `Red rose in ${data.compare} and blue fell; grey is within sampling noise. Paths below 0.01% are not drawn.`;
    this.showGraph(data, matcher);
    this.showTable(data, matcher);
  }

  /** @param {DiffData} data @param {Matcher | null} matcher */
  showGraph(data, matcher) {
    const { nodes } = data, side = fillMenu("widths", ["new", "base"], this.address.get("widths"));
    const tree = this.tree.get([data], () => new Tree({ up: nodes.map((node) => node.up), frame: [...nodes.keys()] },
      nodes.map(({ name }) => /** @type {Frame} */ ({ name }))));
    const largest = nodes.reduce((most, node) => Math.max(most, Math.abs(node.new - node.base)), 0);
    const lightness = Number(themeValue("frames")), matchColour = themeValue("match");
    this.flame.show({
      tree,
      // `new` is a sum, which need not come to exactly 0 for a path that is gone.
      width: (node) => (nodes[node][side] > 1e-9 ? nodes[node][side] : 0),
      colour: (node) => {
        const { name, significant } = nodes[node], change = nodes[node].new - nodes[node].base;
        if (node && matcher?.test(name, "")) return matchColour;
        return readableColour(change > 0 ? 4 : 212, significant ? 30 + 60 * Math.abs(change) / largest : 0, lightness);
      },
      describe: (node) => Comparison.describe(data, nodes[node], side),
    });
  }

  /** @param {DiffData} data @param {DiffNode} node @param {string} side */
  static describe({ compare }, node, side) {
    const verdict = node.significant ? "more than sampling noise" : "within sampling noise";
    const whole = compare === "cost" ? " of the base's whole cost," : "";
    return [node.name, `${node.base.toFixed(1)}% to ${Math.abs(node.new).toFixed(1)}%${whole} with its callees`,
      `${formatSigned(node.new - node.base)} points, ${verdict}`, `Drawn at the ${side} side's width`];
  }

  /**
   * Each side's cost, in the unit of `everprof diff`.
   * @param {DiffData} data @param {DiffRow[]} rows
   * @returns {Column[]}
   */
  static costColumns({ cost_unit: unit, sides }, rows) {
    return /** @type {const} */ (["base", "new"]).map((side, index) => {
      const values = rows.map((row) => row[side].cost * sides[index].cost_scale);
      const heading = `${index ? "New" : "Base"} ${unit}`;
      return { heading, style: "cost", values, text: (row) => formatMeasure(values[row]) };
    });
  }

  /** @param {DiffData} data @param {Matcher | null} matcher */
  showTable(data, matcher) {
    const rows = data.rows.filter(({ event }) => event === data.event), byCost = data.compare === "cost";
    const rises = rows.map((row) => (byCost ? row.change_percent : row.change_points));
    const names = rows.map(({ symbol, image, function_address: address }) =>
      symbol || (address ? `${image}+${address}` : "[unknown]"));
    /** @type {(heading: string, values: number[]) => Column} */
    const percents = (heading, values) =>
      ({ heading, style: "share", values, text: (row) => `${values[row].toFixed(1)}%` });
    /** @type {Column[]} */
    const columns = [
      // The rows come with the changes that count first.
      { heading: "Points", style: "share", values: rows.map((_, row) => -row),
        text: (row) => formatSigned(rises[row]) + (rows[row].significant ? " *" : "") },
      percents("Base", rows.map(({ base }) => base.percent)),
      percents("New", rows.map(({ base }, row) => Math.max(0, base.percent + rises[row]))),
      ...Comparison.costColumns(data, rows),
      { heading: "Symbol", style: "name", text: (row) => names[row] },
      { heading: "Image", style: "detail", text: (row) => rows[row].image || "[unknown]" },
    ];
    const whole = byCost ? "the base's whole cost" : "each side";
    const leftOut = data.n_rows > rows.length ?
      ` The page holds the first ${formatCount(rows.length)} of ${formatCount(data.n_rows)} rows.` : "";
    this.table.show({
      columns,
      rows: [...rows.keys()].filter((row) => !matcher || matcher.test(names[row], rows[row].image || "")),
      before: matcher ? rows.length : undefined,
      remark: `* marks a change beyond sampling noise. Percents are of ${whole}.${leftOut}`,
    });
  }
}
