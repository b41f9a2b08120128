// The page of `everprof cluster`: the groups in words, two plots, and the tables behind them.

class ClusterPage {
  /** @param {ClusterData} data */
  constructor(data) {
    this.data = data;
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
  }

  /** @param {string} id */
  static choice(id) {
    return /** @type {HTMLSelectElement} */ (byId(id));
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

  fillTables() {
    const { features, clusters, components } = this.data, shown = clusters.slice(0, 6);
    byId("separating").hidden = !features.length;
    append(byId("columns"), "th", "F-ratio", "share");
    shown.forEach((_, group) => append(byId("columns"), "th", `Group ${group + 1}`, "number"));
    append(byId("columns"), "th", "Function");
    append(byId("columns"), "th", "Image", "detail");
    for (const feature of features.slice(0, 30)) {
      const line = append(byId("features"), "tr");
      append(line, "td", feature.f_ratio >= 1e9 ? "infinite" : feature.f_ratio.toFixed(1), "share");
      shown.forEach((_, group) => append(line, "td", feature.means[group].toFixed(1), "number"));
      append(line, "td", shorten(feature.name, LONGEST_SHOWN));
      append(line, "td", feature.image || "", "detail");
    }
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
  chooseAxes() {
    const apart = this.axes.map((axis, index) => index ? this.countApart([this.axes[0], axis]) : -1);
    for (const id of ["across", "up"]) {
      for (const { name } of this.axes) append(ClusterPage.choice(id), "option", shorten(name, 40));
      byId(id).addEventListener("change", () => this.draw());
    }
    ClusterPage.choice("up").selectedIndex = apart.indexOf(Math.max(...apart));
  }

  draw() {
    if (!this.members.length) return;
    const [x, y] = ["across", "up"].map((id) => this.axes[ClusterPage.choice(id).selectedIndex]);
    this.marks.scatter = drawScatter(/** @type {HTMLCanvasElement} */ (byId("scatter")), this.data.clusters, x, y);
    this.marks.tree = drawDendrogram(/** @type {HTMLCanvasElement} */ (byId("tree")), this.data);
  }

  /** @param {Mark[]} marks @param {MouseEvent} event */
  static point(marks, event) {
    const distance = (/** @type {Mark} */ { x, y }) => Math.hypot(x - event.offsetX, y - event.offsetY || 0);
    const nearest = marks.reduce((best, mark) => distance(mark) <= distance(best) ? mark : best);
    if (distance(nearest) < 12) showTooltip(event, nearest.lines);
    else hideTooltip();
  }

  start() {
    this.fillWords();
    this.fillTables();
    byId("plots").hidden = !this.members.length;
    if (this.members.length) this.chooseAxes();
    for (const id of Object.keys(this.marks)) {
      byId(id).addEventListener("mousemove", (event) => ClusterPage.point(this.marks[id], event));
      byId(id).addEventListener("mouseleave", hideTooltip);
    }
    addEventListener("resize", () => this.draw());
    setUpTheme(() => this.draw());
  }
}

new ClusterPage(JSON.parse(byId("data").textContent || "")).start();
