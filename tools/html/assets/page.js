// Ties the parts together. Each part only changes the view (address.js), and every change draws all
// of them from it. Keys of the view: event, range.

class Page {
  /** @param {PageData} data */
  constructor(data) {
    const address = this.address = new Address(data.view || "", () => this.draw());
    this.data = data;
    this.clock = new Clock(data.zone, data.steps);
    this.scene = new Scene();
    this.search = new SearchBox(address);
    this.stacking = new Stacking(address);
    this.timeline = new Timeline({
      onRange: (range, how) => address.change({ range }, how),
      onChosen: (range) => address.change({ range }),
    });
    this.graph = new ProfileGraph(address, new FlameGraph(address));
    this.tables = new ProfileTables(address, new Table(address), false);
    address.bind("event");
    byId("whole-range").addEventListener("click", () => address.change({ range: null }));

    const tree = new Tree(data.nodes, data.frames);
    const { total } = new Samples(data, data.events[0], null).within(tree, null);
    drawHeader(data, this.clock, describePrograms(tree, total));
    setUpTheme(() => this.draw());
  }

  draw() {
    const { clock } = this, shown = this.scene.pick(this.data, this.address, this.search.show());
    const { data: { steps, events }, event, range, cut } = shown;
    fillMenu("event", events.map(({ name }) => name), event.name);
    byId("event-choice").hidden = events.length < 2;
    const amount = describeAmount(event, cut.total, 0), { from_ms: fromMs, to_ms: toMs } = spanOf(steps, range);
    byId("range").textContent = range ?
      `${clock.span(fromMs, toMs, clock.spansDays)} (${formatDuration(toMs - fromMs)}): ${amount}` :
      amount + (steps.length > 1 ? ". Drag to choose a range." : "");
    byId("whole-range").hidden = !range;
    this.timeline.show({ steps, clock, range, bands: [], ...this.stacking.show(shown, clock) });
    this.graph.show(shown);
    this.tables.show(shown);
  }
}

const page = new Page(JSON.parse(byId("data").textContent || ""));
