// The parts of a profile's page, whether it is exported or served. Each part only changes the view
// (address.js), and every change draws all of them from it. Keys of the view: event, range.

/**
 * @typedef {object} PageOwner
 * @property {(span: Step) => void} onChosen a range was dragged
 * @property {(finding: Finding) => void} onFinding
 * @property {(data: PageData, symbol: number) => void} [onSource] if sources can be shown
 */

class ProfilePage {
  /** @param {Address} address @param {PageOwner} owner */
  constructor(address, { onChosen, onFinding, onSource }) {
    this.address = address;
    this.isServed = Boolean(onSource);
    this.scene = new Scene();
    /** @type {Memo<void>} */
    this.header = new Memo();
    this.search = new SearchBox(address);
    this.stacking = new Stacking(address);
    this.timeline = new Timeline({ onRange: (range, how) => address.change({ range }, how), onChosen });
    this.findings = new Findings(address, onFinding);
    this.flame = new FlameGraph(address);
    this.table = new Table(address);
    this.graph = new ProfileGraph(address, this.flame, onSource);
    this.tables = new ProfileTables(address, this.table, onSource);
    address.bind("event");
    byId("whole-range").addEventListener("click", () => address.change({ range: null }));
    addEventListener("resize", () => address.onChange());
  }

  /**
   * Draws all that is above the flame graph, and returns what the view picks out of the data.
   * @param {PageData} data @param {Clock} clock @param {Finding[]} findings @param {Chart["bands"]} bands
   */
  showTimeline(data, clock, findings, bands = []) {
    const shown = this.scene.pick(data, this.address, this.search.show());
    const { steps, events } = data, { event, range, cut } = shown;
    this.header.get([data], () => drawHeader(data, clock, this.isServed));
    fillMenu("event", events.map(({ name }) => name), event.name);
    byId("event-choice").hidden = events.length < 2;
    const amount = describeAmount(event, cut.whole, 0), span = spanOf(steps, range);
    byId("range").textContent = range ?
      `${clock.span(span.from_ms, span.to_ms, clock.spansDays)} (${formatDuration(lengthOf(span))}): ${amount}` :
      amount + (steps.length > 1 ? ". Drag to choose a range." : "");
    byId("whole-range").hidden = !range;
    this.timeline.show({ steps, clock, range, bands, ...this.stacking.show(shown, clock) });
    this.findings.show(findings, spanOf(steps), clock);
    return shown;
  }

  /** @param {Shown} shown */
  showProfile(shown) {
    this.graph.show(shown);
    this.tables.show(shown);
  }
}
