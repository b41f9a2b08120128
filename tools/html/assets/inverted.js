// A call tree upside down: the root's children are the functions that were running, or during a search
// each stack's outermost match, and theirs are their callers. Whole, it could have a node for every
// frame of every stack, so a node's children are made when they are first asked for.

class InvertedTree {
  /** @param {Tree} tree @param {Sums} own the samples of each of its nodes @param {Match | null} match */
  constructor(tree, own, match) {
    this.tree = tree;
    this.own = own;
    this.parent = [-1];
    this.depth = [0];
    this.frame = [tree.frame[0]];
    this.total = { samples: [0], count: [0] };
    /** @type {number[][]} Each node's stacks, as pairs of nodes of `tree`: the innermost, and the next to visit. */
    this.stacks = [[]];
    /** @type {number[][]} */
    this.made = [];
    this.root = match ? { ...tree.frameOf(0), name: "all that matched" } : tree.frameOf(0);
    const starts = new Int32Array(tree.size);
    for (let node = 1; node < tree.size; node++) {
      starts[node] = match ? starts[tree.parent[node]] || match.nodes[node] && node : node;
      if (starts[node] && own.samples[node]) this.addStack(0, node, starts[node]);
    }
  }

  /** @param {number} node */
  frameOf(node) {
    return node ? this.tree.frames[this.frame[node]] : this.root;
  }

  /** @param {number} node @param {number} innermost @param {number} next */
  addStack(node, innermost, next) {
    this.total.samples[node] += this.own.samples[innermost];
    this.total.count[node] += this.own.count[innermost];
    if (next > 0) this.stacks[node].push(innermost, next);
  }

  /** @param {number} parent @param {number} frame */
  addNode(parent, frame) {
    this.depth.push(this.depth[parent] + 1);
    this.frame.push(frame);
    this.total.samples.push(0);
    this.total.count.push(0);
    this.stacks.push([]);
    return this.parent.push(parent) - 1;
  }

  /**
   * The widest first.
   * @param {number} node
   */
  children(node) {
    if (this.made[node]) return this.made[node];
    const { tree } = this, stacks = this.stacks[node], byFrame = new Map();
    for (let i = 0; i < stacks.length; i += 2) {
      const frame = tree.frame[stacks[i + 1]];
      if (!byFrame.has(frame)) byFrame.set(frame, this.addNode(node, frame));
      this.addStack(byFrame.get(frame), stacks[i], tree.parent[stacks[i + 1]]);
    }
    this.stacks[node] = [];
    this.made[node] = [...byFrame.values()].sort((a, b) => this.total.count[b] - this.total.count[a]);
    return this.made[node];
  }
}
