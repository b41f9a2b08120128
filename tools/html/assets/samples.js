// The profile's arithmetic, with no drawing. A change of range costs one pass over the range's
// counts and a few over the nodes.

/** @typedef {{first: number, last: number}} StepRange */
/** @typedef {"process" | "command" | "unit" | "host" | "state"} Owner What a sample can belong to. */
/** @typedef {{by: Owner, name: string}} Focus */

/**
 * The steps that a span of time touches, if any.
 * @param {Step[]} steps @param {Step | null} span
 * @returns {StepRange | null}
 */
function stepsWithin(steps, span) {
  if (!span) return null;
  const touched = [...steps.keys()].filter((i) => steps[i].to_ms > span.from_ms && steps[i].from_ms < span.to_ms);
  return touched.length ? { first: touched[0], last: touched[touched.length - 1] } : null;
}

/** @param {Step[]} steps @param {StepRange | null} range @returns {Step} */
function spanOf(steps, range = null) {
  return { from_ms: steps[range ? range.first : 0].from_ms, to_ms: steps[range ? range.last : steps.length - 1].to_ms };
}

/** @param {Step} span */
function lengthOf(span) {
  return span.to_ms - span.from_ms;
}

/**
 * A name for each process that no other has.
 * @param {PageData} data
 */
function processNames({ processes }) {
  const uses = new Map();
  return processes.map(({ name, pid }) => {
    const label = pid === null ? name : `${name} (${pid})`;
    uses.set(label, (uses.get(label) || 0) + 1);
    return uses.get(label) > 1 ? `${label} #${uses.get(label)}` : label;
  });
}

/**
 * The names of the owners of one kind, and for each origin the index of its owner.
 * @param {PageData} data @param {Owner} by
 */
function ownersOf(data, by) {
  const { origins } = data;
  if (by === "process") return { names: processNames(data), ofOrigin: origins.map(({ process }) => process) };
  const list = { command: data.commands, unit: data.units, host: data.hosts, state: data.states }[by];
  const all = origins.map((origin) => list[origin[by]] || "[unknown]");
  const names = [...new Set(all)], places = new Map(names.map((name, place) => [name, place]));
  return { names, ofOrigin: all.map((name) => places.get(name) || 0) };
}

/**
 * The kinds of owner that are worth offering.
 * @param {PageData} data
 * @returns {Owner[]}
 */
function ownerKinds({ hosts, events }) {
  /** @type {Owner[]} */
  const kinds = ["unit", "command"];
  if (hosts.length > 1) kinds.push("host");
  if (events.some((event) => event.is_wait)) kinds.push("state");
  return kinds;
}

/** One event's samples, of all owners or of the one in focus. */
class Samples {
  /** @param {PageData} data @param {EventData} event @param {Focus | null} focus */
  constructor(data, event, focus) {
    this.data = data;
    this.event = event;
    this.focus = focus;
    const owners = focus && ownersOf(data, focus.by);
    /** @param {number[]} item */
    const isInFocus = ([, origin]) => !owners || owners.names[owners.ofOrigin[origin]] === focus.name;
    this.runs = event.runs.filter(isInFocus);
    /** Exact where the runs are estimates, but they know no processes. */
    this.totals = focus?.by === "process" ? undefined : event.totals?.filter(isInFocus);
  }

  /**
   * For each owner that has samples, the count in each step: of all nodes, or of the marked ones.
   * @param {number[] | null} ofOrigin null puts all under owner 0 @param {Uint8Array} [marks]
   */
  bySteps(ofOrigin, marks) {
    /** @type {Map<number, Float64Array>} */
    const owners = new Map();
    /** @param {number} origin */
    const countsOf = (origin) => {
      const owner = ofOrigin ? ofOrigin[origin] : 0;
      const counts = owners.get(owner) || new Float64Array(this.data.steps.length);
      owners.set(owner, counts);
      return counts;
    };
    if (this.totals && !marks) {
      for (const [step, origin, , count] of this.totals) countsOf(origin)[step] += count;
      return owners;
    }
    for (const run of this.runs) {
      const counts = countsOf(run[1]);
      for (let i = 3, node = 0; i < run.length; i += 2) {
        node += run[i];
        if (!marks || marks[node]) counts[run[0]] += run[i + 1] * run[2];
      }
    }
    return owners;
  }

  /** @param {Tree} tree @param {StepRange | null} range */
  within(tree, range) {
    const own = new Sums(tree.size), origins = new Sums(this.data.origins.length);
    /** @param {number[]} item */
    const isInRange = ([step]) => !range || step >= range.first && step <= range.last;
    for (const run of this.runs.filter(isInRange)) {
      const [, origin, weight] = run;
      for (let i = 3, node = 0; i < run.length; i += 2) {
        node += run[i];
        own.add(node, run[i + 1], run[i + 1] * weight);
        origins.add(origin, run[i + 1], run[i + 1] * weight);
      }
    }
    const owners = this.totals ? new Sums(this.data.origins.length) : origins;
    for (const [, origin, samples, count] of this.totals?.filter(isInRange) || []) owners.add(origin, samples, count);
    const whole = owners.grouped(new Uint8Array(this.data.origins.length), 1);
    const exact = range || this.focus ? undefined : this.event.exact;
    const atLeast = Boolean(this.event.exact) && !exact;
    return { own, total: tree.totals(own), origins, owners, whole, exact, atLeast };
  }
}

/**
 * @typedef {ReturnType<Samples["within"]>} Cut The sums of one range. `owners` is `origins` without
 * processes, and `whole` their sum; these two come from the totals if there are any.
 */

/**
 * What a search finds: the frames that match, and the nodes that have one in their stack.
 * @param {PageData} data @param {Tree} tree @param {Matcher} matcher
 */
function findMatch({ frames, images }, tree, matcher) {
  const marks = Uint8Array.from(frames, ({ name, image, kind }) =>
    Number(kind !== "root" && matcher.test(name, images[image] || "")));
  return { matcher, frames: marks, nodes: tree.below(marks) };
}

/** @typedef {ReturnType<findMatch>} Match */

/**
 * Counts by name: of what called each sample's outermost match, and of what its innermost match
 * called, or null where that was itself running. Each list adds up to what matched.
 * @param {Tree} tree @param {Cut} cut @param {Match} match
 */
function neighboursOf(tree, { own, total }, match) {
  /** @type {Map<string | null, number>[]} */
  const [callers, callees] = [new Map(), new Map()], callee = new Int32Array(tree.size);
  /** @param {typeof callers} counts @param {number} node or 0 for none @param {number} count */
  const add = (counts, node, count) => {
    const name = node ? tree.frameOf(node).name : null;
    if (count) counts.set(name, (counts.get(name) || 0) + count);
  };
  for (let node = 1; node < tree.size; node++) {
    if (!match.nodes[node]) continue;
    const parent = tree.parent[node];
    if (!match.nodes[parent]) add(callers, parent, total.count[node]);
    if (!match.frames[tree.frame[node]]) callee[node] = callee[parent] || node;
    add(callees, callee[node], own.count[node]);
  }
  return { callers, callees };
}

/** What the view picks out of the data. Each part is computed again only if what it rests on changed. */
class Scene {
  constructor() {
    /** @type {Memo<{data: PageData, tree: Tree}>} */
    this.shape = new Memo();
    /** @type {Memo<Samples>} */
    this.samples = new Memo();
    /** @type {Memo<Cut>} */
    this.cut = new Memo();
    /** @type {Memo<Match | null>} */
    this.match = new Memo();
  }

  /** @param {PageData} whole @param {Address} address @param {Matcher | null} matcher */
  pick(whole, address, matcher) {
    const hides = Boolean(address.get("hide-interpreter"));
    const { data, tree } = this.shape.get([whole, hides], () => {
      const shaped = hides ? withoutInterpreters(whole) : whole;
      return { data: shaped, tree: new Tree(shaped.nodes, shaped.frames) };
    });
    const event = data.events.find(({ name }) => name === address.get("event")) || data.events[0];
    const [, by, name] = /^(process|command|unit|host|state):(.*)$/s.exec(address.get("only")) || [];
    const focus = by ? { by: /** @type {Owner} */ (by), name } : null;
    const samples = this.samples.get([event, by, name], () => new Samples(data, event, focus));
    const range = stepsWithin(data.steps, address.span("range"));
    const cut = this.cut.get([samples, range?.first, range?.last], () => samples.within(tree, range));
    const match = this.match.get([tree, address.get("search")], () => matcher && findMatch(data, tree, matcher));
    return { data, tree, event, samples, range, cut, match };
  }
}

/** @typedef {ReturnType<Scene["pick"]>} Shown */

/** @param {EventData} event @param {Sums | InvertedTree["total"]} sums @param {number} index */
function describeAmount({ name, is_time: isTime, is_wait: isWait }, { samples, count }, index) {
  const events = isTime ? `${formatDuration(count[index] / 1e6)} of ${isWait ? "waiting" : "CPU time"}` :
    `${formatRough(count[index])} ${name}`;
  return `${formatCounted(samples[index], "sample")}, ${events}`;
}
