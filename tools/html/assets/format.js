// Numbers, names and times as text.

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

/**
 * An unsigned 32-bit number.
 * @param {string} text
 */
function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return Math.imul(hash ^ hash >>> 15, 0x9e3779b1) >>> 0;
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

/** @param {number} value seconds, milliseconds or events, for a column */
function formatMeasure(value) {
  if (value >= 1e7) return formatRough(value);
  return value >= 1000 ? formatCount(Math.round(value)) : value.toFixed(2);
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
  /** @param {PageData["zone"]} zone @param {Step[]} steps those to be told apart */
  constructor(zone, steps) {
    this.zone = zone;
    /** Whether to show tenths of a second. */
    this.fine = steps.slice(0, -1).some((step) => step.to_ms - step.from_ms < 900);
    this.spansDays = new Set(steps.map((step) => this.parts(step.from_ms).date)).size > 1;
  }

  /** @param {number} ms */
  parts(ms) {
    const [date, time] = new Date(ms + this.zone.offset_ms).toISOString().split("T");
    return { date, time: time.slice(0, this.fine ? 10 : 8) };
  }

  /**
   * Reads what `parts` gives. Seconds, the time or the date may be left out. NaN if it is no time.
   * @param {string} text @param {number} nearMs gives the date if the text has none
   */
  parse(text, nearMs) {
    const [whole, date = this.parts(nearMs).date, hours = "0", rest = ":00"] =
      /^(\d{4}-\d\d-\d\d)?[ T]*(?:(\d\d?)(:\d\d(?::\d\d(?:\.\d{1,3})?)?))?$/.exec(text.trim()) || [];
    const ms = whole ? Date.parse(`${date}T${hours.padStart(2, "0")}${rest}Z`) - this.zone.offset_ms : NaN;
    // Date.parse() takes 30 February for a day in March.
    return Number.isNaN(ms) || this.parts(ms).date !== date ? NaN : ms;
  }

  /** @param {number} fromMs @param {number} toMs */
  span(fromMs, toMs, dated = false) {
    const from = this.parts(fromMs), to = this.parts(toMs);
    if (from.date !== to.date) return `${from.date} ${from.time} to ${to.date} ${to.time}`;
    return `${dated ? `${from.date} ` : ""}${from.time} to ${to.time}`;
  }
}
