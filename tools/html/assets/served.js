// The page of `everprof browse`. It asks the server for what the view needs, draws what has come,
// and draws again as more comes. Figures of another range than the view's are never left unmarked:
// they are dimmed while an answer is awaited, and hidden if it failed.

/** How often the server is asked how far its history reaches. That reads the store, so it is seldom at rest. */
const FOLLOWING_POLL_MS = 2000, RESTING_POLL_MS = 30000;
/** The keys that a saved page has no use for, since its data is their outcome. */
const SERVED_KEYS = ["window", "follow", "waits", "base", "new", "sets", "source", "image"];

const NOTHING_YET = { hasData: false, hasResults: false, isAwaited: true };

class ServedPage {
  constructor() {
    const draw = () => this.draw(), address = this.address = new Address("", draw);
    this.ranges = new Ranges(address);
    this.source = new SourcePanel(address, draw);
    this.page = new ProfilePage(address, {
      onChosen: (span) => this.ranges.choose(span),
      onFinding: (finding) => this.openFinding(finding),
      onSource: (data, symbol) => this.source.open(data, symbol),
    });
    this.comparison = new Comparison(address, this.page.flame, this.page.table);
    /** @type {Question<Extent>} */
    this.extent = new Question("extent", () => this.notePoll());
    /** @type {Question<PageData>} */
    this.data = new Question("data", draw);
    /** @type {Question<{findings: Finding[]}>} */
    this.findings = new Question("findings", draw);
    /** @type {Question<DiffData>} */
    this.diff = new Question("diff", draw);
    /** @type {Memo<void>} */
    this.polled = new Memo();
    /** What the view asked for when data last came. */
    this.answered = "";
    /** Likewise for findings. */
    this.searched = "";
    /** @type {[path: string, asked: Asked] | null} How to get what is shown as a page. */
    this.saving = null;
    this.saveFailure = "";

    document.body.classList.add("served");
    byId("save").addEventListener("click", () => this.save());
    byId("retry").addEventListener("click", () => {
      for (const question of [this.extent, this.data, this.findings, this.diff]) if (question.failure) question.send();
      this.saveFailure = "";
      draw();
    });
    setInterval(() => address.get("follow") && this.poll(), FOLLOWING_POLL_MS);
    setInterval(() => this.poll(), RESTING_POLL_MS);
    addEventListener("focus", () => this.poll());
    setUpTheme(draw);
  }

  poll() {
    if (!document.hidden && !this.extent.pending && !this.data.pending) this.extent.send();
  }

  notePoll() {
    const { last, failure } = this.extent;
    if (!this.page.timeline.isDragging) this.polled.get([last?.answer.to_ms, failure], () => this.draw());
  }

  /** @param {Finding} finding is shown with as long a time on either side */
  openFinding(finding) {
    const margin = Math.max(lengthOf(finding), SHORTEST_FOLLOWED_MS), { extent } = this.ranges;
    const window = {
      from_ms: Math.max(extent.from_ms, finding.from_ms - margin),
      to_ms: Math.min(extent.to_ms, finding.to_ms + margin),
    };
    const waits = finding.kind === "wait-rise" ? "1" : "0";
    this.address.change({ window, range: finding, waits, follow: null, base: null, new: null, zoom: null, only: null });
  }

  draw() {
    const extent = this.extent.ask({}), { classList } = document.body;
    const { hasData, hasResults, isAwaited } = extent ? this.drawRange(extent) : NOTHING_YET;
    const failure = this.extent.failure || this.data.failure || this.diff.failure || this.saveFailure;
    byId("failure").hidden = !failure;
    if (byId("failure-text").textContent !== failure) byId("failure-text").textContent = failure;
    classList.toggle("no-data", !hasData);
    classList.toggle("no-results", !hasResults);
    byId("main").setAttribute("aria-busy", `${isAwaited && !failure}`);
    field("save").disabled = !hasResults || isAwaited;
  }

  /**
   * Returns what there is to see.
   * @param {Extent} extent
   */
  drawRange(extent) {
    const { address, ranges, page } = this, span = ranges.asked(extent), compared = ranges.compared();
    const times = { since: span?.from_ms, until: span?.to_ms }, asked = { ...times, waits: address.get("waits") };
    const wanted = ["window", "follow", "waits"].map((key) => address.get(key)).join();
    const fresh = this.data.ask(asked);
    if (fresh) this.answered = wanted;
    // As the present moves on, what was shown a moment ago is still what the view asks for.
    const data = this.answered === wanted && this.data.last?.answer || null;
    const clock = new Clock(extent.zone, data?.steps || []);
    ranges.show(extent, data, clock);
    const findings = this.askFindings(fresh && times, wanted);
    const diff = this.diff.ask(compared && ServedPage.diffAsked(compared, asked.waits));
    if (!data) {
      const keepsLast = Boolean(this.data.pending && !document.body.classList.contains("no-data"));
      return { hasData: keepsLast, hasResults: keepsLast, isAwaited: true };
    }
    const bands = compared ? [{ span: compared.base, label: "Base" }, { span: compared.new, label: "New" }] : [];
    const shown = page.showTimeline(data, clock, findings, bands);
    return { hasData: true, ...compared ? this.drawComparison(shown, compared, diff) : this.drawProfile(shown) };
  }

  /**
   * They are asked for once the data is here, so that they do not slow it.
   * @param {Asked | null} times @param {string} wanted by the view
   */
  askFindings(times, wanted) {
    const question = this.findings, fresh = question.ask(times);
    if (fresh) this.searched = wanted;
    const answer = fresh || this.address.get("follow") && this.searched === wanted && question.last?.answer;
    const none = answer ? "No findings in this range." : "Looking for findings…";
    const findings = answer ? answer.findings : [];
    byId("findings-status").textContent =
      question.failure ? `Findings could not be sought. ${question.failure}` : findings.length ? "" : none;
    return findings;
  }

  /** @param {{base: Step, new: Step}} compared @param {string} waits */
  static diffAsked({ base, new: span }, waits) {
    return { base_since: base.from_ms, base_until: base.to_ms, since: span.from_ms, until: span.to_ms, waits };
  }

  /** @param {Shown} shown */
  drawProfile(shown) {
    const { steps } = shown.data, waits = Number(shown.event.is_wait);
    const { until } = JSON.parse(this.data.last?.asked || "{}");
    /** @param {Step} span */
    const samplesOf = (span) => ({ since: span.from_ms, until: Math.min(span.to_ms, until || Infinity), waits });
    document.body.classList.remove("comparing");
    this.page.showProfile(shown);
    if (!this.page.timeline.isDragging) this.source.show(samplesOf(spanOf(steps, shown.range)));
    this.saving = ["save", samplesOf(spanOf(steps))];
    return { hasResults: true, isAwaited: false };
  }

  /** @param {Shown} shown @param {{base: Step, new: Step}} compared @param {DiffData | null} diff */
  drawComparison({ samples: { focus } }, compared, diff) {
    this.source.show(null);
    byId("compared-remark").textContent = focus ? "Only the timeline is narrowed, not the comparison." : "";
    if (!diff) return { hasResults: !this.diff.failure, isAwaited: true };
    document.body.classList.add("comparing");
    this.comparison.show(diff, this.page.search.show());
    this.saving = ["diff", { ...ServedPage.diffAsked(compared, this.address.get("waits")), save: 1 }];
    return { hasResults: true, isAwaited: false };
  }

  async save() {
    if (!this.saving || !this.extent.last) return;
    const [path, asked] = this.saving, view = new URLSearchParams(this.address.values);
    const link = document.createElement("a");
    for (const key of SERVED_KEYS) view.delete(key);
    const { date, time } = new Clock(this.extent.last.answer.zone, []).parts(Number(asked.since));
    link.download = `everprof${path === "diff" ? "-diff" : ""}-${date}-${time.replace(/:/g, "")}.html`;
    byId("save").textContent = "Saving…";
    try {
      link.href = URL.createObjectURL(await fetchFromServer(path, { ...asked, view: `${view}` }));
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 6e4);
      this.saveFailure = "";
    } catch (error) {
      this.saveFailure = `The page was not saved. ${/** @type {Error} */ (error).message}`;
    }
    byId("save").textContent = "Save page";
    this.draw();
  }
}
