// What the timeline stacks, and its legend: a series for each of the units, commands, hosts or states
// with the highest peaks, so that a short bump has a name, and one for all others.
// Keys of the view: stack, only.

const SERIES_COLOURS = ["#e8873a", "#4a90d9", "#3fa77c", "#d4b02f", "#d9605f", "#58bccb", "#a8764f", "#8fb84a"];
const SERIES_IN_TOOLTIP = 5;

/** @typedef {Layer & {name: string, isOwner: boolean}} Series */

/**
 * CPUs in use, threads waiting, or events per second, in each step.
 * @param {Samples} samples @param {Float64Array} [counts]
 */
function ratesOf({ data, event }, counts) {
  return data.steps.map((step, index) =>
    (counts?.[index] || 0) * (event.is_time ? 1e-6 : 1e3) / Math.max(1, step.to_ms - step.from_ms));
}

/** @param {EventData} event */
function rateName(event) {
  return event.is_wait ? "threads waiting" : event.is_time ? "CPUs in use" : `${event.name} per second`;
}

class Stacking {
  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    /** @type {Map<string, string>} An owner keeps its colour from one range to the next, if that is free. */
    this.colours = new Map();
    /** @type {Memo<Series[]>} */
    this.series = new Memo();
    /** @type {Memo<Layer[][]>} */
    this.stacks = new Memo();
    address.bind("stack");
    byId("drop-focus").addEventListener("click", () => address.change({ only: null }));
  }

  /**
   * The greatest first.
   * @param {Samples} samples @param {Owner} by
   * @returns {Series[]}
   */
  divide(samples, by) {
    const { names, ofOrigin } = ownersOf(samples.data, by);
    const all = [...samples.bySteps(ofOrigin)].map(([owner, counts]) => {
      const rates = ratesOf(samples, counts), sum = counts.reduce((a, b) => a + b);
      return { name: names[owner], isOwner: true, rates, sum, peak: Math.max(...rates), colour: "" };
    }).sort((a, b) => b.peak - a.peak);
    const named = all.slice(0, SERIES_COLOURS.length).sort((a, b) => b.sum - a.sum), rest = all.slice(named.length);
    const free = new Set(SERIES_COLOURS);
    for (const series of named) {
      const colour = this.colours.get(series.name) || "";
      if (free.delete(colour)) series.colour = colour;
    }
    for (const series of named) {
      series.colour = series.colour || [...free][0];
      free.delete(series.colour);
      this.colours.set(series.name, series.colour);
    }
    if (!rest.length) return named;
    const rates = rest[0].rates.map((_, step) => rest.reduce((sum, series) => sum + series.rates[step], 0));
    return [...named, { name: formatCounted(rest.length, "other"), isOwner: false, rates, colour: "#8d949d" }];
  }

  /**
   * Draws the heading and the legend, and returns what the timeline needs.
   * @param {Shown} shown @param {Clock} clock
   * @returns {Pick<Chart, "stacks" | "describe">}
   */
  show({ data, event, samples, match }, clock) {
    const kinds = ownerKinds(data), { focus } = samples, rate = rateName(event);
    // One recorded command has one unit, which tells nothing.
    const by = fillMenu("stack", kinds, this.address.get("stack") || (data.units.length > 1 ? "unit" : "command"));
    const series = this.series.get([samples, by], () => this.divide(samples, by));
    byId("timeline-heading").textContent = event.is_wait ? "Threads waiting" : rate;
    byId("drop-focus").hidden = !focus;
    byId("drop-focus").textContent = focus && `Only ${focus.name}`;
    this.drawLegend(series, by, match ? themeValue("found") : "");

    const backdrop = themeValue("backdrop");
    const stacks = this.stacks.get([series, match, backdrop], () => {
      /** @param {Samples} of @param {string} colour @param {Uint8Array} [marks] */
      const single = (of, colour, marks) => [{ rates: ratesOf(of, of.bySteps(null, marks).get(0)), colour }];
      return [
        focus ? single(new Samples(data, event, null), backdrop) : [],
        match ? series.map((layer) => ({ ...layer, colour: `${layer.colour}70` })) : series,
        match ? single(samples, themeValue("found"), match.nodes) : [],
      ];
    });
    /** @param {number} step */
    const describe = (step) => {
      const parts = series.filter(({ rates }) => rates[step]).sort((a, b) => b.rates[step] - a.rates[step]);
      return [clock.span(data.steps[step].from_ms, data.steps[step].to_ms, clock.spansDays),
        `${formatRough(parts.reduce((sum, { rates }) => sum + rates[step], 0))} ${rate}`,
        ...stacks[2].map(({ rates }) => `${formatRough(rates[step])} matched`),
        ...parts.slice(0, SERIES_IN_TOOLTIP).map(({ name, rates }) => `${formatRough(rates[step])} ${name}`)];
    };
    return { stacks, describe };
  }

  /** @param {Series[]} series @param {Owner} by @param {string} matchColour or "" */
  drawLegend(series, by, matchColour) {
    const found = matchColour ? [{ name: "matched", isOwner: false, colour: matchColour }] : [];
    refill("series", (legend) => {
      for (const { name, isOwner, colour } of [...found, ...series]) {
        const item = append(legend, "li"), only = `${by}:${name}`;
        const toggle = () => this.address.change({ only: only !== this.address.get("only") && only });
        append(item, "i").style.background = colour;
        if (!isOwner) item.append(name);
        else appendButton(item, name, toggle).title = `Show only ${shorten(name, LONGEST_SHOWN)}`;
      }
    });
  }
}
