// The rate of an event over time, as bars to drag a range on. A range is made of whole steps.

const AXIS_LEFT = 40;
const AXIS_HEIGHT = 18;
const PLOT_TOP = 7;
const TICKS_MS = [
  100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 108e5, 216e5, 432e5,
];
const DAY_MS = 864e5;

/**
 * @typedef {object} TimelineOwner
 * @property {(step: number) => string[]} describe lines for the tooltip
 * @property {(range: StepRange | null) => void} onRange
 */
/** @typedef {{rates: number[], colour: string}} Layer `colour` names a value of the theme. */

/**
 * The least round number that is not below `value`.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.2, 1.5, 2, 3, 4, 5, 6, 8].find((digit) => digit * power >= value) || 10);
}

class Timeline {
  /**
   * @param {HTMLCanvasElement} canvas @param {Step[]} steps @param {Clock} clock
   * @param {TimelineOwner} owner
   */
  constructor(canvas, steps, clock, owner) {
    this.canvas = canvas;
    this.steps = steps;
    this.clock = clock;
    this.owner = owner;
    this.fromMs = steps[0].from_ms;
    this.toMs = steps[steps.length - 1].to_ms;
    /** @type {Layer[]} From back to front. */
    this.layers = [];
    /** @type {StepRange | null} */
    this.range = null;
    // The range runs from where it was begun to where it was last extended.
    this.anchor = 0;
    this.end = 0;

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      const step = this.stepAt(event);
      this.choose(event.shiftKey && this.range ? this.anchor : step, step);
    });
    canvas.addEventListener("pointermove", (event) => {
      const step = this.stepAt(event);
      if (canvas.hasPointerCapture(event.pointerId) && step !== this.end) this.choose(this.anchor, step);
      showTooltip(event, owner.describe(step));
    });
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("dblclick", () => this.clear());
    canvas.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** @param {Layer[]} layers */
  show(layers) {
    this.layers = layers;
    this.draw();
  }

  /** @param {number} anchor @param {number} end */
  choose(anchor, end) {
    const first = Math.min(anchor, end), last = Math.max(anchor, end);
    this.anchor = anchor;
    this.end = end;
    this.range = last - first + 1 < this.steps.length ? { first, last } : null;
    this.draw();
    this.owner.onRange(this.range);
  }

  clear() {
    this.choose(0, this.steps.length - 1);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const move = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
    const last = this.steps.length - 1;
    if (event.key === "Escape") this.clear();
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    const start = move > 0 ? 0 : last, step = this.range ? clamp(this.end + move, 0, last) : start;
    this.choose(event.shiftKey && this.range ? this.anchor : step, step);
    event.preventDefault();
  }

  /** @param {number} ms */
  xOf(ms) {
    const part = (ms - this.fromMs) / Math.max(1, this.toMs - this.fromMs);
    return AXIS_LEFT + part * (this.canvas.clientWidth - AXIS_LEFT);
  }

  /**
   * The nearest one, if the pointer is over a gap.
   * @param {MouseEvent} event
   */
  stepAt({ offsetX }) {
    const index = this.steps.findIndex((step, i, steps) =>
      i + 1 < steps.length && offsetX < this.xOf((step.to_ms + steps[i + 1].from_ms) / 2));
    return index < 0 ? this.steps.length - 1 : index;
  }

  draw() {
    const context = freshContext(this.canvas), floor = this.canvas.clientHeight - AXIS_HEIGHT;
    const most = roundUp(Math.max(0, ...this.layers.map(({ rates }) => Math.max(...rates))) || 1);
    this.drawAxes(context, floor, most);
    for (const { rates, colour } of this.layers) {
      context.fillStyle = themeValue(colour);
      this.steps.forEach((step, index) => {
        const x = Math.round(this.xOf(step.from_ms)), width = Math.round(this.xOf(step.to_ms)) - x;
        const height = rates[index] && Math.max(1, (floor - PLOT_TOP) * rates[index] / most);
        context.fillRect(x, floor - height, width > 4 ? width - 1 : Math.max(1, width), height);
      });
    }
    if (this.range) this.drawRange(context, floor, this.range);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor @param {StepRange} range */
  drawRange(context, floor, { first, last }) {
    const left = Math.round(this.xOf(this.steps[first].from_ms));
    const right = Math.round(this.xOf(this.steps[last].to_ms));
    context.fillStyle = themeValue("card");
    context.globalAlpha = 0.62;
    context.fillRect(AXIS_LEFT, 0, left - AXIS_LEFT, floor);
    context.fillRect(right, 0, this.canvas.clientWidth - right, floor);
    context.globalAlpha = 1;
    context.strokeStyle = themeValue("accent");
    context.strokeRect(left - 0.5, 0.5, right - left, floor);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor @param {number} most */
  drawAxes(context, floor, most) {
    const width = this.canvas.clientWidth, line = themeValue("line"), ink = themeValue("muted");
    context.textAlign = "right";
    for (const part of [0, 0.5, 1]) {
      const y = Math.round(floor - part * (floor - PLOT_TOP));
      context.fillStyle = line;
      context.fillRect(AXIS_LEFT, y, width, 1);
      context.fillStyle = ink;
      context.fillText(formatRough(most * part), AXIS_LEFT - 5, y);
    }

    const least = (this.toMs - this.fromMs) / Math.max(1, (width - AXIS_LEFT) / 95);
    const tick = TICKS_MS.find((ms) => ms >= least && (ms >= 1e3 || this.clock.fine)) ||
      Math.ceil(least / DAY_MS) * DAY_MS;
    const offset = this.clock.zone.offset_ms;
    context.textAlign = "center";
    for (let ms = Math.ceil((this.fromMs + offset) / tick) * tick - offset; ms < this.toMs; ms += tick) {
      const { date, time } = this.clock.parts(ms), x = Math.round(this.xOf(ms));
      const digits = tick < 1e3 ? 10 : 8;
      const label = (ms + offset) % DAY_MS ? time.slice(0, tick < 6e4 ? digits : 5) : date;
      context.fillRect(x, floor, 1, 4);
      if (x + context.measureText(label).width / 2 <= width) context.fillText(label, x, floor + 12);
    }
  }
}
