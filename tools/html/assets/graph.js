// A profile's flame graph, either way up, and beside it what the search found: its share, its callers
// and its callees. Keys of the view: invert, hide-interpreter.

const NEIGHBOURS_SHOWN = 6;

class ProfileGraph {
  /** @param {Address} address @param {FlameGraph} flame @param {PageOwner["onSource"]} onSource */
  constructor(address, flame, onSource) {
    this.onSource = onSource;
    this.address = address;
    this.flame = flame;
    /** @type {Memo<InvertedTree>} */
    this.inverted = new Memo();
    for (const id of ["invert", "hide-interpreter"]) address.bind(id, { zoom: null });
  }

  /** @param {Shown} shown */
  show(shown) {
    const { data, tree, cut, match } = shown, lightness = Number(themeValue("frames"));
    for (const id of ["invert", "hide-interpreter"]) field(id).checked = Boolean(this.address.get(id));
    byId("interpreter-choice").hidden =
      !data.runtime_images.length || !data.frames.some(({ kind }) => LANGUAGES.includes(kind));
    // Before the graph takes its width.
    byId("found").classList.toggle("open", Boolean(match));
    byId("neighbours").hidden = !match || !data.has_stacks;
    drawLegend(data.frames, lightness);

    const inverted = field("invert").checked ?
      this.inverted.get([cut, match], () => new InvertedTree(tree, cut.own, match)) : null;
    const drawn = inverted || tree, { total } = inverted || cut, matchColour = themeValue("match");
    const matched = match && tree.totals(cut.own.only(match.nodes));
    this.flame.show({
      tree: drawn,
      width: (node) => total.count[node],
      colour: (node) => (match?.frames[drawn.frame[node]] ? matchColour :
        colourOf(shadeOf(drawn.frameOf(node)), lightness, drawn.frameOf(node).name)),
      describe: (node) => ProfileGraph.describe(shown, inverted, node),
      underlined: (node) => (matched && !inverted && !match.nodes[node] ? matched.count[node] : 0),
      onCursor: (node) => this.offerSource(data, drawn.frameOf(node).symbol),
    });
    if (!matched) return;
    this.showMatched(shown, matched, inverted);
    this.showNeighbours(neighboursOf(tree, cut, match), matched.count[0]);
  }

  /** @param {PageData} data @param {number} symbol or -1 */
  offerSource(data, symbol) {
    const button = byId("frame-source");
    button.hidden = !this.onSource || symbol < 0;
    button.onclick = () => this.onSource?.(data, symbol);
  }

  /** @param {Shown} shown @param {InvertedTree | null} inverted @param {number} node */
  static describe({ data, tree, event, cut, match }, inverted, node) {
    const frame = (inverted || tree).frameOf(node), lines = [frame.name];
    /** @param {string} label @param {InvertedTree["total"] | Sums} sums */
    const add = (label, sums) =>
      lines.push(`${label} ${formatShare(sums.count[node], cut.total.count[0])}: ${describeAmount(event, sums, node)}`);
    const firstLevels = match ? ["Matched", "Matched"] : ["Total", "Self"];
    if (inverted) add(firstLevels[inverted.depth[node]] || "Through this caller", inverted.total);
    else add("Total", cut.total);
    if (!inverted && cut.own.samples[node]) add("Self", cut.own);
    if (frame.image >= 0) lines.push([shadeOf(frame).label, data.images[frame.image]].filter(Boolean).join(", in "));
    return lines;
  }

  /** @param {Shown} shown @param {Sums} matched totals of each node @param {InvertedTree | null} inverted */
  showMatched({ event, cut }, matched, inverted) {
    const bound = event.exact ? "≥ " : "", { zoomed } = this.flame;
    const inZoom = () => (inverted ? "whatever the zoom" :
      `${bound}${formatShare(matched.count[zoomed], cut.total.count[zoomed])} of the zoomed frame`);
    byId("matched").textContent = `${bound}${formatShare(matched.count[0], cut.total.count[0])} matched ` +
      `(${formatCounted(matched.samples[0], "sample")})${zoomed ? ` in all, ${inZoom()}` : ""}`;
  }

  /** @param {ReturnType<neighboursOf>} neighbours @param {number} whole what matched */
  showNeighbours({ callers, callees }, whole) {
    /** @type {[string, typeof callers, string][]} */
    const lists = [["callers", callers, "(no caller)"], ["callees", callees, "(its own code)"]];
    for (const [id, counts, nameless] of lists) {
      const sorted = [...counts].sort((a, b) => b[1] - a[1]), rest = sorted.slice(NEIGHBOURS_SHOWN);
      refill(id, (list) => {
        /** @param {number} count */
        const addItem = (count) => {
          const item = append(list, "li"), share = append(item, "span", formatShare(count, whole), "share");
          share.style.setProperty("--part", `${100 * count / whole}%`);
          return item;
        };
        for (const [name, count] of sorted.slice(0, NEIGHBOURS_SHOWN)) {
          if (name === null) append(addItem(count), "span", nameless, "aside");
          else {
            appendButton(addItem(count), name, () => this.address.change({ search: exactQuery(name) })).title =
              shorten(name, LONGEST_SHOWN);
          }
        }
        const others = rest.reduce((sum, [, count]) => sum + count, 0);
        if (others) append(addItem(others), "span", `(${formatCounted(rest.length, "other")})`, "aside");
        if (!sorted.length) append(list, "li", "Nothing matches.", "aside");
      });
    }
  }
}
