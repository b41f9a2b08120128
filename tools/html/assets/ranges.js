// The served page's controls of time: which range is asked for, and which two are compared.
// Keys of the view: window (absent for everything), follow (a length in ms, that ends at the present),
// waits, and while comparing base, new and sets (the one that a drag sets).

const ZOOM_OUT = 4;
const SHORTEST_FOLLOWED_MS = 3e5;
/** @type {Record<string, number>} */
const RECENT_MS = { "15 minutes": 9e5, "hour": 36e5, "6 hours": 216e5, "day": 864e5, "week": 6048e5 };

/** Two boxes in which a span's ends are shown and typed. */
class SpanFields {
  /** @param {string} id of their parent @param {(span: Step) => void} onTyped */
  constructor(id, onTyped) {
    this.inputs = [...byId(id).querySelectorAll("input")].filter((input) => input.type === "text");
    /** @type {{span: Step, clock: Clock, texts: string[]} | null} */
    this.shown = null;
    for (const input of this.inputs) {
      input.addEventListener("input", () => this.inputs.forEach((each) => each.setCustomValidity("")));
      input.addEventListener("keydown", (event) => {
        const span = event.key === "Enter" && this.read();
        if (span) onTyped(span);
      });
    }
    // Not when one box is left for the other, since only half the span has been typed then.
    byId(id).addEventListener("focusout", (event) => {
      const isEdited = this.inputs.some((input, end) => input.value !== this.shown?.texts[end]);
      const span = isEdited && !this.inputs.some((input) => input === event.relatedTarget) && this.read(false);
      if (span) onTyped(span);
    });
  }

  /** @param {Step} span @param {Clock} clock */
  show(span, clock) {
    const texts = [span.from_ms, span.to_ms].map((ms) => Object.values(clock.parts(ms)).join(" "));
    // What is being typed is left alone, unless the span has changed from another cause.
    if (`${texts}` !== `${this.shown?.texts}`) {
      this.inputs.forEach((input, end) => {
        input.value = texts[end];
        input.setCustomValidity("");
      });
    }
    this.shown = { span, clock, texts };
  }

  read(complains = true) {
    if (!this.shown) return null;
    const { span, clock, texts } = this.shown, [first, last] = this.inputs;
    const from = first.value === texts[0] ? span.from_ms : clock.parse(first.value, span.from_ms);
    const to = last.value === texts[1] ? span.to_ms : clock.parse(last.value, from || span.to_ms);
    if (from >= 0 && from < to) return { from_ms: from, to_ms: to };
    const wrong = from >= 0 ? last : first;
    wrong.setCustomValidity(from >= to ? "The end must be after the start." : `Type a time such as ${texts[0]}.`);
    if (complains) wrong.reportValidity();
    return null;
  }
}

class Ranges {
  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    /** @type {Step} All that the server has. */
    this.extent = { from_ms: 0, to_ms: 0 };
    /** @type {Step} */
    this.window = this.extent;
    /** @type {Step[]} */
    this.steps = [];
    this.fields = {
      window: new SpanFields("window", (span) => this.open(span)),
      base: new SpanFields("base", (base) => address.change({ base })),
      new: new SpanFields("new", (span) => address.change({ new: span })),
    };
    /** @type {Record<string, () => void>} */
    const clicks = {
      "earlier": () => this.move(-0.5, 1),
      "later": () => this.move(0.5, 1),
      "zoom-out": () => this.move((1 - ZOOM_OUT) / 2, ZOOM_OUT),
      "follow": () => this.toggleFollowing(),
      "compare": () => this.toggleComparing(),
      "running": () => {
        const isOfState = address.get("only").startsWith("state:");
        address.change({ waits: "0", event: null, ...isOfState && { only: null } });
      },
      "waiting": () => address.change({ waits: "1", event: null }),
      "sets-base": () => address.change({ sets: null }),
      "sets-new": () => address.change({ sets: "new" }),
    };
    for (const [id, onClick] of Object.entries(clicks)) byId(id).addEventListener("click", onClick);
    const recent = field("recent");
    for (const name of Object.keys(RECENT_MS)) recent.append(new Option(`Last ${name}`, name));
    recent.append(new Option("Everything", "all"));
    recent.addEventListener("change", () => {
      const length = RECENT_MS[recent.value], { to_ms: end } = this.extent;
      recent.value = "";
      if (length && address.get("follow")) address.change({ follow: `${length}`, range: null });
      else this.open(length ? { from_ms: end - length, to_ms: end } : null);
    });
  }

  /**
   * The range to ask for, or null for everything.
   * @param {Step} extent
   */
  asked(extent) {
    const followed = parseInt(this.address.get("follow"), 10);
    if (followed > 0) return { from_ms: Math.max(extent.from_ms, extent.to_ms - followed), to_ms: extent.to_ms };
    return this.address.span("window");
  }

  compared() {
    const base = this.address.span("base"), span = this.address.span("new");
    return base && span && { base, new: span };
  }

  /** @param {Step | null} span */
  open(span) {
    this.address.change({ window: span, follow: null, range: null });
  }

  /** @param {Step} span that was dragged */
  choose(span) {
    if (!this.compared()) this.open(span);
    else this.address.change({ [this.address.get("sets") === "new" ? "new" : "base"]: span, sets: "new", range: null });
  }

  /** @param {number} shift of the start, in lengths of the window @param {number} factor of its length */
  move(shift, factor) {
    const { extent, window } = this, length = lengthOf(window) * factor;
    const from = Math.round(clamp(window.from_ms + shift * lengthOf(window), extent.from_ms, extent.to_ms - length));
    if (factor > 1 && this.address.get("follow")) this.address.change({ follow: `${length}`, range: null });
    else this.open(length < lengthOf(extent) ? { from_ms: from, to_ms: from + length } : null);
  }

  toggleFollowing() {
    const follow = `${Math.max(SHORTEST_FOLLOWED_MS, lengthOf(this.window))}`;
    if (this.address.get("follow")) this.open(this.window);
    else this.address.change({ follow, window: null, range: null });
  }

  /** It starts with the chosen range and as long a time before, or else with the window's halves. */
  toggleComparing() {
    const { address, steps, window } = this, dropped = { range: null, sets: null, zoom: null, sort: null, rows: null };
    if (this.compared()) return address.change({ base: null, new: null, widths: null, ...dropped });
    const half = steps.length > 1 ? spanOf(steps, { first: steps.length >> 1, last: steps.length - 1 }) : window;
    const span = address.span("range") || half;
    const start = span === half && half !== window ? window.from_ms : span.from_ms - lengthOf(span);
    return address.change({ base: { from_ms: start, to_ms: span.from_ms }, new: span, ...dropped });
  }

  /** @param {Extent} extent @param {PageData | null} data of the range, if it is here @param {Clock} clock */
  show(extent, data, clock) {
    const { address } = this, compared = this.compared(), setsNew = address.get("sets") === "new";
    const waits = data ? data.events[0].is_wait : address.get("waits") === "1";
    this.extent = extent;
    this.steps = data?.steps || [];
    this.window = this.asked(extent) || (data ? spanOf(data.steps) : extent);
    this.fields.window.show(this.window, clock);
    const isAll = !this.asked(extent), atStart = isAll || this.window.from_ms <= extent.from_ms;
    const atEnd = isAll || this.window.to_ms >= extent.to_ms;
    const disabled = { "earlier": atStart, "later": atEnd, "zoom-out": atStart && atEnd, "waiting": !extent.has_waits };
    for (const [id, is] of Object.entries(disabled)) field(id).disabled = is;
    byId("waiting").title = extent.has_waits ? "" : "No waits were recorded";
    const pressed = { follow: address.get("follow"), compare: compared, running: !waits, waiting: waits };
    for (const [id, is] of Object.entries(pressed)) byId(id).setAttribute("aria-pressed", `${Boolean(is)}`);
    byId("compared").hidden = !compared;
    if (!compared) return;
    field(setsNew ? "sets-new" : "sets-base").checked = true;
    this.fields.base.show(compared.base, clock);
    this.fields.new.show(compared.new, clock);
  }
}
