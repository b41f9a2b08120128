// The page of `everprof diff`: a flame graph coloured by change, and the functions that changed most.

class DiffPage {
  /** @param {DiffData} data */
  constructor(data) {
    this.data = data;
    this.byCost = data.compare === "cost";
    const { nodes } = data;
    const frames = nodes.map(({ name }) => /** @type {Frame} */ ({ name }));
    const tree = new Tree({ up: nodes.map((node) => node.up), frame: [...nodes.keys()] }, frames);
    this.largest = nodes.reduce((most, node) => Math.max(most, Math.abs(node.new - node.base)), 0);
    this.lightness = 0;
    this.flame = new FlameGraph(byId("flame"), tree, {
      colour: (node) => this.colour(nodes[node]),
      describe: (node) => this.describe(nodes[node]),
      onCursor: (node) => {
        byId("frame").textContent = this.describe(nodes[node]).map((text) => shorten(text, 100)).join(" · ");
      },
      onZoom: () => { byId("unzoom").hidden = !this.flame.zoomed; },
    });
  }

  /** @param {number} value */
  static signed(value) {
    return `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;
  }

  /** @param {DiffNode} node */
  describe(node) {
    const verdict = node.significant ? "more than sampling noise" : "within sampling noise";
    const whole = this.byCost ? " of the base's whole cost," : "";
    return [node.name, `${node.base.toFixed(1)}% to ${node.new.toFixed(1)}%${whole} with its callees`,
      `${DiffPage.signed(node.new - node.base)} points, ${verdict}`];
  }

  /** @param {DiffNode} node */
  colour(node) {
    const change = node.new - node.base;
    const saturation = node.significant ? 30 + 60 * Math.abs(change) / this.largest : 0;
    return `hsl(${change > 0 ? 4 : 212}, ${saturation}%, ${this.lightness}%)`;
  }

  fillTable() {
    for (const row of this.data.rows.filter(({ event }) => event === this.data.event)) {
      const line = append(byId("rows"), "tr");
      const rise = this.byCost ? row.change_percent : row.change_points;
      append(line, "td", `${DiffPage.signed(rise)}${row.significant ? " *" : ""}`, "share");
      append(line, "td", `${row.base.percent.toFixed(1)}%`, "share");
      append(line, "td", `${(row.base.percent + rise).toFixed(1)}%`, "share");
      const unnamed = row.function_address ? `${row.image}+${row.function_address}` : "[unknown]";
      append(line, "td", shorten(row.symbol || unnamed, LONGEST_SHOWN));
      append(line, "td", row.image || "[unknown]", "detail");
    }
  }

  start() {
    const { event, nodes, sides } = this.data, choice = /** @type {HTMLSelectElement} */ (byId("widths"));
    const show = () => this.flame.show(Float64Array.from(nodes, (node) => choice.selectedIndex ? node.base : node.new));
    byId("title").textContent = `what changed in ${event}`;
    sides.forEach(({ text }, side) => append(byId("about"), "p", `${side ? "New" : "Base"}: ${text}`));
    if (this.data.whole) append(byId("about"), "p", `Cost: ${this.data.whole}`);
    byId("measure").textContent = this.data.compare;
    byId("percent-of").textContent = this.byCost ? "the base's whole cost" : "each side";
    this.fillTable();
    choice.addEventListener("change", show);
    byId("unzoom").addEventListener("click", () => this.flame.zoom(0));
    show();
    setUpTheme(() => {
      this.lightness = Number(themeValue("frames"));
      this.flame.draw();
    });
  }
}

new DiffPage(JSON.parse(byId("data").textContent || "")).start();
