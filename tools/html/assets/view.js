// What the parts of the page share: elements, canvases, the tooltip, and numbers as text.
// Names reach the page only through textContent and fillText(), so they are never markup.

const CANVAS_FONT = "12px system-ui, sans-serif";
const LONGEST_SHOWN = 600;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Appends a new element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 */
function append(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

/** @param {string} name */
function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * Clears a canvas, and returns a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = CANVAS_FONT;
  context.textBaseline = "middle";
  return context;
}

/** @param {MouseEvent} event @param {string[]} lines */
function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren();
  for (const line of lines) append(tooltip, "div", shorten(line, LONGEST_SHOWN));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const room = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
  const below = event.clientY + 18;
  const fits = below + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, room)}px`;
  tooltip.style.top = `${fits ? below : Math.max(0, event.clientY - tooltip.offsetHeight - 8)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {number} value @param {number} least @param {number} most */
function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

/** @param {string} text @param {number} most */
function shorten(text, most) {
  if (text.length <= most) return text;
  return `${text.slice(0, Math.max(0, most - 1)).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** @param {string} path */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** @param {string} a @param {string} b */
function compareText(a, b) {
  return Number(a > b) - Number(a < b);
}

const WHOLE_NUMBER = new Intl.NumberFormat("en-US");
const ROUGH_NUMBER = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** @param {number} count */
function formatCount(count) {
  return WHOLE_NUMBER.format(count);
}

/** @param {number} count @param {string} one */
function formatCounted(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** @param {number} value */
function formatRough(value) {
  const power = clamp(Math.floor(Math.log10(value) / 3), 0, 4);
  return ROUGH_NUMBER.format(value / 1000 ** power) + ["", "k", "M", "G", "T"][power];
}

/**
 * "0%" is kept for none at all.
 * @param {number} part @param {number} whole
 */
function formatShare(part, whole) {
  if (!part) return "0%";
  const percent = 100 * part / whole;
  return percent < 0.1 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/** @param {number} ms */
function formatDuration(ms) {
  /** @type {[string, number, number][]} The unit, its length, and from where it is used. */
  const units = [["d", 864e5, 1728e5], ["h", 36e5, 72e5], ["min", 6e4, 12e4], ["s", 1e3, 1e3]];
  const [unit, length] = units.find(([, , least]) => ms >= least) || ["ms", 1];
  return `${ROUGH_NUMBER.format(ms / length)} ${unit}`;
}

/** Times in the zone where the page was made, so that everyone who discusses it sees the same. */
class Clock {
  /** @param {PageData["zone"]} zone @param {boolean} fine whether to show tenths of a second */
  constructor(zone, fine) {
    this.zone = zone;
    this.fine = fine;
  }

  /** @param {number} ms */
  parts(ms) {
    const [date, time] = new Date(ms + this.zone.offset_ms).toISOString().split("T");
    return { date, time: time.slice(0, this.fine ? 10 : 8) };
  }

  /** @param {number} fromMs @param {number} toMs */
  span(fromMs, toMs, dated = false) {
    const from = this.parts(fromMs), to = this.parts(toMs);
    if (from.date !== to.date) return `${from.date} ${from.time} to ${to.date} ${to.time}`;
    return `${dated ? `${from.date} ` : ""}${from.time} to ${to.time}`;
  }
}
