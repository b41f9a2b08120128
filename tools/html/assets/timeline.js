// Rates over time, as stacked bars to drag a range on. A range is made of whole steps. The owner
// keeps the range, and gives it back with each Chart.

const AXIS_LEFT = 40;
const AXIS_HEIGHT = 18;
const PLOT_TOP = 7;
const TICKS_MS = [
  100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 108e5, 216e5, 432e5,
];
const DAY_MS = 864e5;

/** @typedef {{rates: number[], colour: string}} Layer */
/**
 * @typedef {object} Chart
 * @property {Step[]} steps
 * @property {Clock} clock
 * @property {Layer[][]} stacks from back to front, each from the bottom up
 * @property {StepRange | null} range
 * @property {{span: Step, label: string}[]} bands the ranges that are compared
 * @property {(step: number) => string[]} describe lines for the tooltip
 */
/**
 * @typedef {object} TimelineOwner
 * @property {(span: Step | null, how: Change) => void} onRange while it is being chosen
 * @property {(span: Step) => void} onChosen at the end of a drag, or on Enter
 */

/**
 * The least round number that is not below `value`.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.2, 1.5, 2, 3, 4, 5, 6, 8].find((digit) => digit * power >= value) || 10);
}

class Timeline {
  /** @param {TimelineOwner} owner */
  constructor(owner) {
    const canvas = this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    this.owner = owner;
    /** @type {Chart | null} */
    this.chart = null;
    /** @type {Step[]} */
    this.steps = [];
    this.span = { from_ms: 0, to_ms: 0 };
    // The range runs from where it was begun to where it was last extended.
    this.anchor = 0;
    this.end = 0;
    this.isDragging = false;

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button || !this.chart) return;
      canvas.setPointerCapture(event.pointerId);
      this.isDragging = true;
      this.choose(this.stepAt(event.offsetX), event.shiftKey, "draft");
    });
    canvas.addEventListener("pointermove", (event) => {
      const step = this.stepAt(event.offsetX);
      if (this.isDragging && step !== this.end) this.choose(step, true, "draft");
    });
    canvas.addEventListener("lostpointercapture", () => { this.isDragging = false; });
    canvas.addEventListener("pointercancel", () => owner.onRange(null, "push"));
    canvas.addEventListener("pointerup", () => {
      if (!this.isDragging) return;
      this.isDragging = false;
      owner.onChosen(this.chosen());
    });
    canvas.addEventListener("dblclick", () => owner.onRange(null, "push"));
    canvas.addEventListener("keydown", (event) => this.press(event));
    tooltip.attach(canvas, (x) => this.chart?.describe(this.stepAt(x)));
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** @param {Chart} chart */
  show(chart) {
    const { steps, range } = this.chart = chart;
    this.steps = steps;
    this.span = spanOf(steps);
    const isOurs = range?.first === Math.min(this.anchor, this.end) && range.last === Math.max(this.anchor, this.end);
    if (range && !isOurs) [this.anchor, this.end] = [range.first, range.last];
    this.draw();
  }

  chosen() {
    return spanOf(this.steps, { first: Math.min(this.anchor, this.end), last: Math.max(this.anchor, this.end) });
  }

  /** @param {number} step @param {boolean} extending @param {Change} how */
  choose(step, extending, how) {
    if (!extending || !this.chart?.range && !this.isDragging) this.anchor = step;
    this.end = step;
    this.owner.onRange(this.chosen(), how);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const move = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
    const last = this.steps.length - 1, range = this.chart?.range;
    if (event.key === "Escape") this.owner.onRange(null, "push");
    if (event.key === "Enter" && range) this.owner.onChosen(this.chosen());
    if (!move || last < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    const start = move > 0 ? 0 : last;
    this.choose(range ? clamp(this.end + move, 0, last) : start, event.shiftKey, "amend");
    event.preventDefault();
  }

  /** @param {number} ms */
  xOf(ms) {
    const part = (ms - this.span.from_ms) / Math.max(1, this.span.to_ms - this.span.from_ms);
    return AXIS_LEFT + part * (this.canvas.clientWidth - AXIS_LEFT);
  }

  /**
   * The nearest one, if the pointer is over a gap.
   * @param {number} x
   */
  stepAt(x) {
    const index = this.steps.findIndex((step, i, steps) =>
      i + 1 < steps.length && x < this.xOf((step.to_ms + steps[i + 1].from_ms) / 2));
    return index < 0 ? this.steps.length - 1 : index;
  }

  draw() {
    if (!this.chart) return;
    const { stacks, range, bands, clock } = this.chart;
    const context = freshContext(this.canvas), floor = this.canvas.clientHeight - AXIS_HEIGHT;
    const tops = stacks.flatMap((layers) =>
      this.steps.map((_, step) => layers.reduce((sum, { rates }) => sum + rates[step], 0)));
    const most = roundUp(Math.max(0, ...tops) || 1);
    this.drawAxes(context, clock, floor, most);
    for (const layers of stacks) this.drawStack(context, layers, floor, (floor - PLOT_TOP) / most);
    if (range) this.drawRange(context, floor, spanOf(this.steps, range));
    for (const { span, label } of bands) this.drawBand(context, floor, span, label);
    tooltip.refresh();
  }

  /** @param {CanvasRenderingContext2D} context @param {Layer[]} layers @param {number} floor @param {number} scale */
  drawStack(context, layers, floor, scale) {
    this.steps.forEach((step, index) => {
      const x = Math.round(this.xOf(step.from_ms)), room = Math.round(this.xOf(step.to_ms)) - x;
      const width = room > 6 ? room - 1 : Math.max(1, room);
      let sum = 0, y = floor;
      for (const { rates, colour } of layers) {
        sum += rates[index];
        const top = floor - (sum && Math.max(1, Math.round(sum * scale)));
        context.fillStyle = colour;
        context.fillRect(x, top, width, y - top);
        y = top;
      }
    });
  }

  /** @param {Step} span */
  edgesOf(span) {
    return [span.from_ms, span.to_ms].map((ms) => clamp(Math.round(this.xOf(ms)), AXIS_LEFT, this.canvas.clientWidth));
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor @param {Step} span */
  drawRange(context, floor, span) {
    const [left, right] = this.edgesOf(span);
    context.fillStyle = themeValue("card");
    context.globalAlpha = 0.62;
    context.fillRect(AXIS_LEFT, 0, left - AXIS_LEFT, floor);
    context.fillRect(right, 0, this.canvas.clientWidth - right, floor);
    context.globalAlpha = 1;
    context.strokeStyle = themeValue("accent");
    context.strokeRect(left - 0.5, 0.5, right - left, floor);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor @param {Step} span @param {string} label */
  drawBand(context, floor, span, label) {
    if (!stepsWithin([this.span], span)) return;
    const [left, right] = this.edgesOf(span), width = context.measureText(label).width + 10;
    const x = Math.min(left, this.canvas.clientWidth - width);
    context.fillStyle = context.strokeStyle = themeValue("text");
    context.strokeRect(left + 0.5, 0.5, Math.max(1, right - left - 2), floor);
    context.fillRect(x, 0, width, 16);
    context.fillStyle = themeValue("card");
    context.fillText(label, x + width / 2, 9);
  }

  /** @param {CanvasRenderingContext2D} context @param {Clock} clock @param {number} floor @param {number} most */
  drawAxes(context, clock, floor, most) {
    const width = this.canvas.clientWidth, line = themeValue("line"), ink = themeValue("muted");
    context.textAlign = "right";
    for (const part of [0, 0.5, 1]) {
      const y = Math.round(floor - part * (floor - PLOT_TOP));
      context.fillStyle = line;
      context.fillRect(AXIS_LEFT, y, width, 1);
      context.fillStyle = ink;
      context.fillText(formatRough(most * part), AXIS_LEFT - 5, y);
    }

    const { from_ms: fromMs, to_ms: toMs } = this.span;
    const least = (toMs - fromMs) / Math.max(1, (width - AXIS_LEFT) / 95);
    const tick = TICKS_MS.find((ms) => ms >= least && (ms >= 1e3 || clock.fine)) ||
      Math.ceil(least / DAY_MS) * DAY_MS;
    const offset = clock.zone.offset_ms;
    context.textAlign = "center";
    for (let ms = Math.ceil((fromMs + offset) / tick) * tick - offset; ms < toMs; ms += tick) {
      const { date, time } = clock.parts(ms), x = Math.round(this.xOf(ms));
      const digits = tick < 1e3 ? 10 : 8;
      const label = (ms + offset) % DAY_MS ? time.slice(0, tick < 6e4 ? digits : 5) : date;
      context.fillRect(x, floor, 1, 4);
      if (x + context.measureText(label).width / 2 <= width) context.fillText(label, x, floor + 12);
    }
  }
}
