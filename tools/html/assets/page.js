// Ties the parts together. The event and the focus choose the samples, the timeline cuts a range
// from them, and the flame graph and the tables show that cut.

const FLAME_HINT = "Click a frame to zoom in. Keys: arrows move, Enter zooms in, Escape zooms out, / searches.";

class Page {
  /** @param {PageData} data */
  constructor(data) {
    this.wholeData = this.data = data;
    this.tree = new Tree(data.nodes, data.frames);
    this.clock = new Clock(data.zone, data.steps.slice(0, -1).some((step) => step.to_ms - step.from_ms < 900));
    this.samples = new Samples(data, data.events[0], null);
    this.cut = this.samples.within(this.tree, null);
    this.stepCounts = this.samples.bySteps();
    /** @type {{frames: Uint8Array, nodes: Uint8Array} | null} What is searched for, and its callees. */
    this.match = null;
    this.theme = { lightness: 0, match: "" };
    this.search = /** @type {HTMLInputElement} */ (byId("search"));

    this.timeline = new Timeline(/** @type {HTMLCanvasElement} */ (byId("timeline")), data.steps, this.clock, {
      describe: (step) => this.describeStep(step),
      onRange: () => this.showRange(),
    });
    this.flame = new FlameGraph(byId("flame"), this.tree, {
      colour: (node) => this.colour(node),
      describe: (node) => this.describeNode(node),
      onCursor: (node) => {
        const [name, ...facts] = this.describeNode(node);
        byId("frame").textContent = [shorten(name, 100), ...facts].join(" · ");
      },
      onZoom: () => { byId("unzoom").hidden = !this.flame.zoomed; },
    });
    this.tables = new Tables(data, this.tree, { onPick: (by, row) => this.pick(by, row) });
  }

  start() {
    drawHeader(this.data, this.clock, describePrograms(this.tree, this.cut.total));
    this.listen();
    this.showSamples(this.data.events[0], null);
    setUpTheme(() => {
      this.theme = { lightness: Number(themeValue("frames")), match: themeValue("match") };
      drawLegend(this.data.frames, this.theme.lightness);
      this.timeline.draw();
      this.flame.draw();
    });
  }

  listen() {
    const { events, frames, runtime_images: runtimeImages } = this.data;
    const hide = /** @type {HTMLInputElement} */ (byId("hide-interpreter"));
    byId("interpreter-choice").hidden = !runtimeImages.length || !frames.some(({ kind }) => LANGUAGES.includes(kind));
    hide.checked = false;
    hide.addEventListener("change", () => {
      this.showData(hide.checked ? withoutInterpreters(this.wholeData) : this.wholeData);
    });
    const choice = /** @type {HTMLSelectElement} */ (byId("event"));
    for (const { name } of events) append(choice, "option", name);
    byId("event-choice").hidden = events.length < 2;
    choice.addEventListener("change", () => {
      this.showSamples(this.data.events[choice.selectedIndex], this.samples.focus);
    });
    byId("whole-range").addEventListener("click", () => this.timeline.clear());
    byId("drop-focus").addEventListener("click", () => this.showSamples(this.samples.event, null));
    byId("unzoom").addEventListener("click", () => this.flame.zoom(0));
    this.search.addEventListener("input", () => this.find());
    document.addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === this.search) return;
      event.preventDefault();
      this.search.focus();
      this.search.select();
    });
  }

  /** @param {PageData} data the same samples, in another tree */
  showData(data) {
    const event = data.events[this.data.events.indexOf(this.samples.event)];
    this.data = data;
    this.tree = new Tree(data.nodes, data.frames);
    this.flame.setTree(this.tree);
    this.tables.setTree(this.tree);
    if (this.match) this.match.nodes = this.tree.below(this.match.frames);
    this.showSamples(event, this.samples.focus);
  }

  /** @param {EventData} event @param {Focus | null} focus */
  showSamples(event, focus) {
    const { processes, units } = this.data, chip = byId("drop-focus");
    this.samples = new Samples(this.data, event, focus);
    this.stepCounts = this.samples.bySteps();
    byId("timeline-heading").textContent =
      event.is_wait ? "Threads waiting" : event.is_time ? "CPUs in use" : `${event.name} per second`;
    chip.hidden = !focus;
    if (focus) chip.textContent = `Only ${focus.by === "unit" ? units[focus.index] : processes[focus.index].name}`;
    this.showTimeline();
    this.showRange();
  }

  /**
   * CPUs in use, threads waiting, or events per second.
   * @param {number} count @param {number} step
   */
  rate(count, step) {
    const ms = Math.max(1, this.data.steps[step].to_ms - this.data.steps[step].from_ms);
    return this.samples.event.is_time ? count / 1e6 / ms : count * 1e3 / ms;
  }

  showTimeline() {
    /** @param {Float64Array} counts @param {string} colour */
    const layer = (counts, colour) => ({ colour, rates: Array.from(counts, (count, step) => this.rate(count, step)) });
    const { event, focus } = this.samples;
    this.timeline.show([
      ...(focus ? [layer(new Samples(this.data, event, null).bySteps(), "backdrop")] : []),
      layer(this.stepCounts, "bars"),
      ...(this.match ? [layer(this.samples.bySteps(this.match.nodes), "match")] : []),
    ]);
  }

  showRange() {
    const { range } = this.timeline, { steps } = this.data;
    this.cut = this.samples.within(this.tree, range);
    const amount = this.describeAmount(this.cut.total, 0);
    if (range) {
      const fromMs = steps[range.first].from_ms, toMs = steps[range.last].to_ms;
      byId("range").textContent = `${this.clock.span(fromMs, toMs)} (${formatDuration(toMs - fromMs)}): ${amount}`;
    } else {
      byId("range").textContent = steps.length > 1 ? `${amount}. Drag to choose a range.` : amount;
    }
    byId("whole-range").hidden = !range;
    byId("frame").textContent = FLAME_HINT;
    this.flame.show(this.cut.total.count);
    this.tables.show(this.cut);
    this.showMatched();
  }

  showMatched() {
    const { match, cut } = this;
    this.flame.underline(match && this.tree.totals(cut.own.only(match.nodes)).count);
    if (!match) return;
    const matched = cut.own.grouped(match.nodes, 2);
    byId("matched").textContent = `${this.samples.event.exact ? "≥ " : ""}` +
      `${formatShare(matched.count[1], cut.total.count[0])} matched (${formatCounted(matched.samples[1], "sample")})`;
  }

  /** @param {((frame: Frame) => boolean) | null} test */
  highlight(test) {
    const frames = test && Uint8Array.from(this.data.frames, (frame) => Number(test(frame)));
    if (frames) frames[this.tree.frame[0]] = 0;
    this.match = frames && { frames, nodes: this.tree.below(frames) };
    byId("matched").textContent = "";
    this.showMatched();
    this.showTimeline();
  }

  find() {
    const query = this.search.value.trim();
    try {
      const matches = matcherOf(query);
      this.highlight(query ? (frame) => matches(frame.name) : null);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.highlight(null);
      byId("matched").textContent = "Not a regular expression";
    }
  }

  /**
   * A symbol or an image is highlighted; a process or a unit is shown alone.
   * @param {Grouping} by @param {number} row
   */
  pick(by, row) {
    if (by === "process" || by === "unit") {
      this.showSamples(this.samples.event, { by, index: row });
    } else {
      this.search.value = by === "symbol" ? this.data.symbols[row].name : baseName(this.data.images[row]);
      this.highlight((frame) => frame[by] === row);
    }
    byId("timeline-heading").scrollIntoView({ block: "nearest" });
  }

  /** @param {number} node */
  colour(node) {
    if (this.match && this.match.frames[this.tree.frame[node]]) return this.theme.match;
    const frame = this.tree.frameOf(node);
    return colourOf(shadeOf(frame), this.theme.lightness, frame.name);
  }

  /** @param {Sums} sums @param {number} index */
  describeAmount({ samples, count }, index) {
    const { name, is_time: isTime, is_wait: isWait } = this.samples.event;
    const events = isTime ? `${formatDuration(count[index] / 1e6)} of ${isWait ? "waiting" : "CPU time"}` :
      `${formatRough(count[index])} ${name}`;
    return `${formatCounted(samples[index], "sample")}, ${events}`;
  }

  /** @param {number} node */
  describeNode(node) {
    const frame = this.tree.frameOf(node), { own, total } = this.cut;
    /** @param {string} label @param {Sums} sums */
    const amount = (label, sums) =>
      `${label} ${formatShare(sums.count[node], total.count[0])}: ${this.describeAmount(sums, node)}`;
    const lines = [frame.name, amount("Total", total)];
    if (own.samples[node]) lines.push(amount("Self", own));
    if (frame.image >= 0) {
      lines.push([shadeOf(frame).label, this.data.images[frame.image]].filter(Boolean).join(", in "));
    }
    return lines;
  }

  /** @param {number} step */
  describeStep(step) {
    const { from_ms: fromMs, to_ms: toMs } = this.data.steps[step], { event } = this.samples;
    const rate = formatRough(this.rate(this.stepCounts[step], step));
    const unit = event.is_wait ? "threads waiting" : event.is_time ? "CPUs in use" : `${event.name} per second`;
    return [this.clock.span(fromMs, toMs), `${rate} ${unit}`];
  }
}

const page = new Page(JSON.parse(byId("data").textContent || ""));
page.start();
