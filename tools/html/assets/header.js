// The top of the page: what was selected, and how far it can be trusted. It describes all of the
// page's data, whatever is chosen within that.

/** A missing share is pointed out from here on. */
const HIGH_SHARE = 0.05;

/** @param {PageData} data */
function describePrograms(data) {
  const tree = new Tree(data.nodes, data.frames);
  const { total } = new Samples(data, data.events[0], null).within(tree, null);
  const programs = tree.children(0);
  programs.sort((a, b) => total.count[b] - total.count[a]);
  const others = programs.length > 1 ? ` and ${formatCounted(programs.length - 1, "other program")}` : "";
  return tree.frameOf(programs[0]).name + others;
}

/** @param {PageData} data @param {Clock} clock @param {boolean} isServed */
function drawHeader(data, clock, isServed) {
  const { samples, steps } = data;
  for (const id of ["figures", "notes", "kept"]) byId(id).replaceChildren();
  const fromMs = steps[0].from_ms, toMs = steps[steps.length - 1].to_ms;
  byId("version").textContent = isServed ? `Served by everprof ${data.version}.` :
    `Made by everprof ${data.version}. This page is one file and uses no network.`;
  const hosts = data.hosts.length > 3 ? formatCounted(data.hosts.length, "host") : data.hosts.join(", ");
  const title = data.is_whole ? hosts : describePrograms(data);
  const time = `${clock.span(fromMs, toMs, true)} ${clock.zone.name}`;
  document.title = `${shorten(title, 100)} – everprof`;
  byId("title").textContent = title;
  byId("about").textContent =
    [time, data.is_whole ? "all programs" : hosts, data.selection].filter(Boolean).join(" · ");

  /** @param {string} label @param {string} value @param {string} meaning */
  const figure = (label, value, meaning, className = "") => {
    const item = append(byId("figures"), "div", "", className);
    item.title = meaning;
    append(item, "dt", label);
    append(item, "dd", value);
  };
  /** @param {string} label @param {number} part @param {number} whole @param {string} meaning */
  const share = (label, part, whole, meaning) =>
    figure(label, formatShare(part, whole), meaning, part >= HIGH_SHARE * whole ? "high" : "");
  const due = samples.all + samples.lost + samples.throttled;
  figure(samples.selected === samples.all ? "samples" : `samples of ${formatCount(samples.all)}`,
    formatCount(samples.selected), "Selected samples, of all events");
  figure("duration", formatDuration(toMs - fromMs), "From the first slice to the last");
  share("lost", samples.lost, due, "Samples that were taken and not kept");
  // Looks are never throttled, and beside waits the word would be taken for a CPU quota.
  if (!data.events.some((event) => event.is_wait)) {
    share("throttled", samples.throttled, due, "Samples that the kernel did not take");
  }
  share("unnamed", samples.unnamed, samples.selected, "Selected samples that have no symbol");
  if (data.has_stacks) {
    share("stacks cut", samples.cut, samples.selected, "Selected samples whose stack lacks its outer frames");
  }
  if (data.has_stacks && samples.failed) {
    share("stacks failed", samples.failed, samples.selected, "Selected samples whose stack could not be unwound");
  }
  if (data.has_stacks && samples.stackless) {
    share("without stacks", samples.stackless, samples.selected, "These sit directly below their program");
  }
  for (const note of [...data.notes, ...stackNotes(data)]) append(byId("notes"), "p", note, "note");
  if (data.kept < samples.selected) drawKept(data);
}

/** @param {PageData} data */
function drawKept({ kept, samples }) {
  append(byId("kept"), "b", "Estimates. ").after(
    `The figures of functions and processes rest on ${formatCounted(kept, "kept sample")} of the ` +
    `${formatCount(samples.selected)} that were taken, and on fewer for a part of the timeline.`);
}

/** @param {PageData} data */
function stackNotes(data) {
  const pruned = data.events.reduce((sum, event) => sum + event.pruned, 0);
  if (!data.has_stacks || !pruned) return [];
  const share = formatShare(pruned, data.samples.selected);
  return [`To keep this page small, the rarest call paths are pruned: in ${share} of samples, [pruned] stands for ` +
    "the innermost callers. Figures marked ≥ leave those callers out. All others in the tables are exact."];
}
