// A function's listing, as `everprof annotate` gives it. Keys of the view: source (its name) and
// image (its image's id).

class SourcePanel {
  /** @param {Address} address @param {() => void} onSettled */
  constructor(address, onSettled) {
    this.address = address;
    /** @type {Question<Listed>} */
    this.question = new Question("source", onSettled);
    /** @type {Memo<void>} */
    this.drawn = new Memo();
    this.isBeingOpened = false;
    const close = () => {
      address.change({ source: null, image: null });
      byId("flame").focus();
    };
    byId("close-source").addEventListener("click", close);
    byId("source").addEventListener("keydown", (event) => event.key === "Escape" && close());
  }

  /** @param {PageData} data @param {number} symbol */
  open({ symbols, image_ids: ids }, symbol) {
    this.isBeingOpened = true;
    this.address.change({ source: symbols[symbol].name, image: ids[symbols[symbol].image] });
  }

  /** @param {Asked | null} samples their range and kind; null hides the panel */
  show(samples) {
    const { address, question } = this, symbol = address.get("source");
    const listed = question.ask(samples && symbol ? { ...samples, symbol, image: address.get("image") } : null);
    byId("source").hidden = !samples || !symbol;
    byId("source-heading").textContent = symbol;
    byId("source-status").textContent = question.pending ? "Reading…" : "In all processes of this range";
    this.drawn.get([listed, question.failure], () => SourcePanel.draw(listed, question.failure));
    if (!this.isBeingOpened) return;
    this.isBeingOpened = Boolean(question.pending);
    byId("listing").focus({ preventScroll: true });
    byId("source").scrollIntoView({ block: "nearest" });
  }

  /** @param {Listed | null} listed @param {string} failure */
  static draw(listed, failure) {
    const notes = byId("source-notes"), listing = byId("listing");
    notes.replaceChildren();
    listing.replaceChildren();
    for (const note of listed?.warnings || [failure]) if (note) append(notes, "p", note, "note");
    if (!listed) return;
    const lines = listed.listing.trimEnd().split("\n");
    const shares = lines.map((line) => Number(/^ *(\d+\.\d+)% /.exec(line)?.[1] || 0));
    const most = shares.reduce((a, b) => Math.max(a, b));
    lines.forEach((line, index) => {
      const element = append(listing, "div", line || " ", shares[index] ? "share" : "");
      if (shares[index]) element.style.setProperty("--part", `${100 * shares[index] / most}%`);
    });
  }
}
