// The page of `everprof cluster`: the groups in words, two plots, and the tables behind them.
// Keys of the view: across, up.

class ClusterPage {
  /** @param {ClusterData} data */
  constructor(data) {
    this.data = data;
    this.address = new Address("", () => this.draw());
    this.table = new Table(this.address);
    this.members = data.clusters.flatMap(({ members }) => members);
    /** @type {Record<string, Mark[]>} By canvas. */
    this.marks = { scatter: [], tree: [] };
    const plotted = [...data.features, ...data.other_features].slice(0, this.members[0]?.values.length || 0);
    /** @type {PlotAxis[]} */
    this.axes = [
      ...data.components.map(({ percent }, index) => ({
        name: `Component ${index + 1} (${percent.toFixed(0)}%)`,
        value: (/** @type {ClusterMember} */ member) => member.scores[index],
      })),
      ...plotted.map(({ name }, index) => ({
        name, value: (/** @type {ClusterMember} */ member) => member.values[index],
      })),
      { name: "All samples", value: (member) => member.samples },
    ];
    this.axes.forEach((axis, index) => {
      if (this.axes.slice(0, index).some(({ name }) => name === axis.name)) axis.name += ` #${index}`;
    });
    this.usualAxes = { across: this.axes[0], up: this.members.length ? this.chooseUp() : this.axes[0] };
  }

  fillWords() {
    const { verdict, notes, clusters, from, to, selected, method, seed, linkage } = this.data;
    byId("title").textContent = verdict;
    byId("about").textContent =
      [from && `${from} to ${to}`, formatCounted(selected, "sample"), `${method}, seed ${seed}`]
        .filter(Boolean).join(" · ");
    for (const note of notes) append(byId("notes"), "p", note, "note");
    clusters.forEach(({ name, finding }, group) => {
      const item = append(byId("groups"), "li");
      append(item, "b", `Group ${group + 1}`).style.borderColor = groupColour(group);
      const words = append(item, "span");
      if (!group) words.append(clusters.length > 1 ? `${name}. The others are compared with this group.` : `${name}. `);
      (finding || "").split("`").forEach(
        (part, index) => append(words, index % 2 ? "code" : "span", shorten(part, LONGEST_SHOWN)));
    });
    byId("tree-status").textContent = linkage.length + 1 < this.members.length ?
      `Ward's linkage of ${formatCount(linkage.length + 1)} leaves of like members` : "Ward's linkage";
  }

  showFeatures() {
    const { features, clusters } = this.data, ratios = features.map((feature) => feature.f_ratio);
    byId("separating").hidden = !features.length;
    /** @type {Column[]} */
    const groups = clusters.map((_, group) => {
      const values = features.map(({ means }) => means[group]);
      return { heading: `Group ${group + 1}`, style: "number", values, text: (row) => values[row].toFixed(1) };
    });
    this.table.show({
      columns: [
        { heading: "F-ratio", style: "share", values: ratios,
          text: (row) => (ratios[row] >= 1e9 ? "infinite" : ratios[row].toFixed(1)) },
        ...groups,
        { heading: "Function", style: "name", text: (row) => shorten(features[row].name, LONGEST_SHOWN) },
        { heading: "Image", style: "detail", text: (row) => features[row].image || "" },
      ],
      rows: [...features.keys()],
      remark: "A group's column has the mean samples of its members.",
    });
  }

  fillComponents() {
    const { components } = this.data;
    byId("directions").hidden = !components.length;
    components.forEach(({ percent, loadings }, index) => {
      const line = append(byId("components"), "tr");
      const largest = [...loadings].sort((a, b) => Math.abs(b.loading) - Math.abs(a.loading)).slice(0, 4);
      append(line, "td", String(index + 1), "share");
      append(line, "td", `${percent.toFixed(1)}%`, "share");
      append(line, "td", largest.filter(({ loading }, place) => !place || Math.abs(loading) >= 0.1).map(
        ({ name, loading }) => `${loading < 0 ? "−" : "+"}${Math.abs(loading).toFixed(2)} ${shorten(name, 60)}`
      ).join(" · "));
    });
  }

  /**
   * How many pairs of the first groups do not overlap in a plot.
   * @param {PlotAxis[]} axes
   */
  countApart(axes) {
    const boxes = this.data.clusters.slice(0, 12).map(
      ({ members }) => axes.map(({ value }) => extent(members.map(value))));
    return boxes.flatMap((a, index) => boxes.slice(index).filter(
      (b) => a.some(([least, most], axis) => least > b[axis][1] || most < b[axis][0]))).length;
  }

  /** One straggler adds too little variance to get a component, so another axis may show more. */
  chooseUp() {
    const apart = this.axes.map((axis, index) => index ? this.countApart([this.axes[0], axis]) : -1);
    return this.axes[apart.indexOf(Math.max(...apart))];
  }

  draw() {
    this.showFeatures();
    if (!this.members.length) return;
    const names = this.axes.map(({ name }) => name);
    const [x, y] = Object.entries(this.usualAxes).map(
      ([id, usual]) => this.axes[names.indexOf(fillMenu(id, names, this.address.get(id) || usual.name))]);
    this.marks.scatter = drawScatter(/** @type {HTMLCanvasElement} */ (byId("scatter")), this.data.clusters, x, y);
    this.marks.tree = drawDendrogram(/** @type {HTMLCanvasElement} */ (byId("tree")), this.data);
    tooltip.refresh();
  }

  /** @param {Mark[]} marks @param {number} x @param {number} y */
  static describe(marks, x, y) {
    const distance = (/** @type {Mark} */ mark) => Math.hypot(mark.x - x, mark.y - y || 0);
    const nearest = marks.reduce((best, mark) => distance(mark) <= distance(best) ? mark : best, marks[0]);
    return nearest && distance(nearest) < 12 ? nearest.lines : undefined;
  }

  start() {
    this.fillWords();
    this.fillComponents();
    byId("plots").hidden = !this.members.length;
    for (const id of Object.keys(this.usualAxes)) this.address.bind(id);
    for (const id of Object.keys(this.marks)) {
      tooltip.attach(byId(id), (x, y) => ClusterPage.describe(this.marks[id], x, y));
    }
    addEventListener("resize", () => this.draw());
    setUpTheme(() => this.draw());
  }
}

new ClusterPage(JSON.parse(byId("data").textContent || "")).start();
