// The call tree, and sums over it. Nothing here draws.

/** @type {FrameKind[]} */
const LANGUAGES = ["python", "ruby", "php", "java", "javascript"];

/** Samples, and the events that they stand for, of each of some things. Shares go by `count`. */
class Sums {
  /** @param {number} length */
  constructor(length) {
    this.samples = new Float64Array(length);
    this.count = new Float64Array(length);
  }

  /** @param {number} index @param {number} samples @param {number} count */
  add(index, samples, count) {
    this.samples[index] += samples;
    this.count[index] += count;
  }

  /**
   * Sums these again, by a key for each; -1 leaves one out.
   * @param {ArrayLike<number>} keys @param {number} length
   */
  grouped(keys, length) {
    const sums = new Sums(length);
    for (let i = 0; i < keys.length; i++) {
      if (keys[i] >= 0) sums.add(keys[i], this.samples[i], this.count[i]);
    }
    return sums;
  }

  /** @param {Uint8Array} marks */
  only(marks) {
    const sums = new Sums(marks.length);
    for (let i = 0; i < marks.length; i++) {
      if (marks[i]) sums.add(i, this.samples[i], this.count[i]);
    }
    return sums;
  }

  /** @param {Amount[]} amounts */
  static of(amounts) {
    const sums = new Sums(amounts.length);
    amounts.forEach(([samples, count], index) => sums.add(index, samples, count));
    return sums;
  }
}

/** The call tree. Node 0 is the root, a parent comes before its children, and -1 is no node. */
class Tree {
  /** @param {PageData["nodes"]} nodes @param {Frame[]} frames */
  constructor(nodes, frames) {
    this.size = nodes.up.length;
    this.frames = frames;
    this.frame = Int32Array.from(nodes.frame);
    this.parent = Int32Array.from(nodes.up, (up, node) => (node ? node - up : -1));
    this.depth = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) this.depth[node] = this.depth[this.parent[node]] + 1;

    // Siblings go by name, so that a frame keeps its place when the range changes.
    const rank = new Int32Array(frames.length);
    const names = [...frames.keys()].sort((a, b) => compareText(frames[a].name, frames[b].name));
    names.forEach((frame, place) => { rank[frame] = place; });
    const order = this.frame.map((_, node) => node).subarray(1);
    order.sort((a, b) => rank[this.frame[b]] - rank[this.frame[a]]);
    this.firstChild = new Int32Array(this.size).fill(-1);
    this.nextSibling = new Int32Array(this.size).fill(-1);
    for (const node of order) {
      this.nextSibling[node] = this.firstChild[this.parent[node]];
      this.firstChild[this.parent[node]] = node;
    }
  }

  /** @param {number} node */
  frameOf(node) {
    return this.frames[this.frame[node]];
  }

  /** @param {number} node */
  children(node) {
    const children = [];
    for (let child = this.firstChild[node]; child >= 0; child = this.nextSibling[child]) children.push(child);
    return children;
  }

  /**
   * Adds to each node what its descendants have.
   * @param {Sums} own
   */
  totals(own) {
    const total = new Sums(this.size);
    for (let node = this.size - 1; node >= 0; node--) {
      total.add(node, own.samples[node], own.count[node]);
      if (node) total.add(this.parent[node], total.samples[node], total.count[node]);
    }
    return total;
  }

  /**
   * Each node's key, or -1 where an ancestor has the same. Totals that are grouped by this count a
   * recursive function once.
   * @param {(frame: Frame) => number} keyOf @param {number} nKeys
   */
  outermost(keyOf, nKeys) {
    const keys = new Int32Array(this.size).fill(-1), open = new Uint8Array(nKeys);
    for (let node = 0; node >= 0;) {
      const key = keyOf(this.frameOf(node));
      if (key >= 0 && !open[key]) {
        keys[node] = key;
        open[key] = 1;
      }
      let next = this.firstChild[node];
      for (; next < 0 && node >= 0; node = this.parent[node]) {
        if (keys[node] >= 0) open[keys[node]] = 0;
        next = this.nextSibling[node];
      }
      node = next;
    }
    return keys;
  }

  /**
   * Each node's key. As in reports, inlined code belongs to the function that it was inlined into.
   * @param {(frame: Frame) => number} keyOf
   */
  owners(keyOf) {
    const keys = new Int32Array(this.size);
    for (let node = 0; node < this.size; node++) {
      const frame = this.frameOf(node);
      keys[node] = frame.inlined ? keys[this.parent[node]] : keyOf(frame);
    }
    return keys;
  }

  /**
   * Marks the nodes that have one of the marked frames in their stack.
   * @param {Uint8Array} marks
   */
  below(marks) {
    const below = new Uint8Array(this.size);
    for (let node = 1; node < this.size; node++) {
      below[node] = marks[this.frame[node]] | below[this.parent[node]];
    }
    return below;
  }
}

/**
 * The same profile, without the frames of interpreters in any stack that has a function of a
 * runtime. A sample in such a frame goes to the nearest caller that is left.
 * @param {PageData} data
 * @returns {PageData}
 */
function withoutInterpreters(data) {
  const hidden = new Set(data.runtime_images), { up, frame } = data.nodes;
  const nodes = { up: [0], frame: [frame[0]] }, known = new Map();
  /** @param {number} parent @param {number} index of its frame */
  const add = (parent, index) => {
    const key = parent * data.frames.length + index;
    if (!known.has(key)) {
      known.set(key, nodes.up.length);
      nodes.up.push(nodes.up.length - parent);
      nodes.frame.push(index);
    }
    return known.get(key);
  };
  // What each node becomes as the caller of a function, and as the end of a stack.
  const asCaller = new Int32Array(up.length), asEnd = new Int32Array(up.length);
  const hasFunction = new Uint8Array(up.length);
  for (let node = 1; node < up.length; node++) {
    const parent = node - up[node], { image, kind } = data.frames[frame[node]];
    hasFunction[node] = hasFunction[parent] | Number(LANGUAGES.includes(kind));
    asCaller[node] = hidden.has(image) ? asCaller[parent] : add(asCaller[parent], frame[node]);
    asEnd[node] = hasFunction[node] ? asCaller[node] : add(asEnd[parent], frame[node]);
  }
  /** @param {number[]} run */
  const renumber = (run) => {
    const moved = run.slice();
    for (let i = 3, node = 0; i < run.length; node += run[i], i += 2) moved[i] = asEnd[node + run[i]] - asEnd[node];
    return moved;
  };
  return { ...data, nodes, events: data.events.map((event) => ({ ...event, runs: event.runs.map(renumber) })) };
}
