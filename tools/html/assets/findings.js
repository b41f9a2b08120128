// What `everprof summary` found: numbered marks over the timeline, and the sentences below it. The
// list shows the finding that is chosen, or else the most important, until all are asked for.
// Key of the view: findings.

const MARK_WIDTH = 20;

class Findings {
  /** @param {Address} address @param {(finding: Finding) => void} onPick */
  constructor(address, onPick) {
    this.address = address;
    this.onPick = onPick;
    byId("all-findings").addEventListener("click", () => address.change({ findings: !address.get("findings") }));
  }

  /**
   * Of those that touch the range, the one whose ends are nearest to its own.
   * @param {Finding[]} findings @param {Step} range
   */
  static nearest(findings, range) {
    /** @param {Finding} finding */
    const distance = (finding) => Math.abs(finding.from_ms - range.from_ms) + Math.abs(finding.to_ms - range.to_ms);
    return findings.filter((finding) => stepsWithin([finding], range)).sort((a, b) => distance(a) - distance(b))[0];
  }

  /** @param {Finding[]} findings @param {Step} span of the timeline @param {Clock} clock */
  show(findings, span, clock) {
    const showsAll = Boolean(this.address.get("findings")), range = this.address.span("range");
    const chosen = range && Findings.nearest(findings, range);
    /** @param {Finding} finding */
    const timeOf = (finding) => clock.span(finding.from_ms, finding.to_ms, clock.spansDays);
    byId("all-findings").hidden = findings.length < 2;
    byId("all-findings").textContent = showsAll ? "Fewer findings" : `All ${findings.length} findings`;
    refill("findings", (list) => findings.forEach((finding, index) => {
      if (!showsAll && finding !== (chosen || findings[0])) return;
      const item = append(list, "li", "", showsAll || chosen ? "whole" : "");
      const button = appendButton(item, "", () => this.onPick(finding));
      append(button, "span", `${index + 1}`, "mark");
      append(button, "span", timeOf(finding), "aside");
      button.append(finding.text);
    }));

    const width = byId("marks").clientWidth, length = Math.max(1, span.to_ms - span.from_ms);
    /** @type {number[]} */
    const taken = [];
    refill("marks", (marks) => findings.forEach((finding, index) => {
      const [left, right] = [finding.from_ms, finding.to_ms].map((ms) => clamp((ms - span.from_ms) / length, 0, 1));
      const extent = append(marks, "i");
      extent.style.left = `${100 * left}%`;
      extent.style.width = `${100 * (right - left)}%`;
      // Where marks would cover each other, the list has the less important one.
      if (taken.some((other) => Math.abs(other - left) * width < MARK_WIDTH)) return;
      taken.push(left);
      const mark = appendButton(marks, `${index + 1}`, () => this.onPick(finding), "mark");
      mark.style.left = `min(${100 * left}%, 100% - ${MARK_WIDTH}px)`;
      mark.setAttribute("aria-label", `Finding ${index + 1}: ${finding.text}`);
      tooltip.attach(mark, () => [timeOf(finding), finding.text]);
    }));
  }
}
