// The plots of `everprof cluster`. Each returns its marks, for the tooltip.

const GROUP_COLOURS = ["#7f8a96", "#e0701a", "#2f7fd8", "#27a070", "#c9489b", "#b39a10", "#8561d6", "#d6453d"];
const PLOT_LEFT = 52, PLOT_EDGE = 14;

/**
 * Group 0 alone is grey.
 * @param {number} group
 */
function groupColour(group) {
  return GROUP_COLOURS[group && 1 + (group - 1) % (GROUP_COLOURS.length - 1)];
}

/** @param {number[]} values */
function extent(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

/** Maps the values, with a margin, to pixels, and gives round ticks. */
class Scale {
  /** @param {number[]} values @param {number} from @param {number} to */
  constructor(values, from, to, margin = 0.06) {
    const [least, most] = extent(values), range = most - least || 1;
    this.least = least - margin * range;
    this.most = most + 0.06 * range;
    this.from = from;
    this.to = to;
  }

  /** @param {number} value */
  at(value) {
    return this.from + (value - this.least) / (this.most - this.least) * (this.to - this.from);
  }

  ticks() {
    const rough = (this.most - this.least) / 7, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) || 10), ticks = [];
    for (let i = Math.ceil(this.least / step); i * step <= this.most; i++) ticks.push(i * step);
    return ticks.map((value) => ({
      at: this.at(value), text: value >= 1e4 ? formatRough(value) : String(Number(value.toPrecision(6))),
    }));
  }
}

/** @param {CanvasRenderingContext2D} context @param {Scale} up @param {Scale | null} across */
function drawGrid(context, up, across) {
  /** @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} align */
  const label = (text, x, y, align) => {
    context.fillStyle = themeValue("muted");
    context.textAlign = align;
    context.fillText(text, x, y);
    context.fillStyle = themeValue("line");
  };
  for (const { at, text } of up.ticks()) {
    label(text, PLOT_LEFT - 6, at, "right");
    context.fillRect(PLOT_LEFT, Math.round(at), context.canvas.clientWidth - PLOT_LEFT - PLOT_EDGE, 1);
  }
  for (const { at, text } of across ? across.ticks() : []) {
    label(text, at, up.from + 12, "center");
    context.fillRect(Math.round(at), up.to, 1, up.from - up.to);
  }
}

/**
 * Smaller groups are drawn later and larger, so that a straggler shows among thousands.
 * @param {HTMLCanvasElement} canvas @param {Cluster[]} clusters @param {PlotAxis} x @param {PlotAxis} y
 * @returns {Mark[]}
 */
function drawScatter(canvas, clusters, x, y) {
  const context = freshContext(canvas), all = clusters.flatMap(({ members }) => members);
  const across = new Scale(all.map(x.value), PLOT_LEFT, canvas.clientWidth - PLOT_EDGE);
  const up = new Scale(all.map(y.value), canvas.clientHeight - 24, PLOT_EDGE);
  drawGrid(context, up, across);
  return clusters.flatMap(({ members }, group) => members.map((member) => {
    const at = { x: across.at(x.value(member)), y: up.at(y.value(member)) }, isCrowd = members.length > 200;
    context.fillStyle = groupColour(group) + (isCrowd ? "70" : "d0");
    context.beginPath();
    context.arc(at.x, at.y, isCrowd ? 2 : 5, 0, 2 * Math.PI);
    context.fill();
    if (members.length === 1 && clusters.length <= 12) {
      const isRight = at.x > canvas.clientWidth / 2;
      context.fillStyle = themeValue("text");
      context.textAlign = isRight ? "right" : "left";
      context.fillText(shorten(member.name, 30), at.x + (isRight ? -9 : 9), at.y);
    }
    return { ...at, lines: [member.name, `Group ${group + 1}, ${formatCounted(member.samples, "sample")}`] };
  }));
}

/**
 * The leaves and then the merges. A node's group is -1 if it has several.
 * @param {ClusterData} data
 */
function treeNodes({ clusters, linkage }) {
  const nodes = Array.from({ length: linkage.length + 1 }, () => ({ group: -1, size: 0, name: "", height: 0, x: 0 }));
  clusters.forEach(({ members }, group) => members.forEach(({ leaf, name }) => {
    Object.assign(nodes[leaf], { group, name, size: nodes[leaf].size + 1 });
  }));
  for (const [left, right, height, size] of linkage) {
    const group = nodes[left].group === nodes[right].group ? nodes[left].group : -1;
    nodes.push({ group, size, name: "", height, x: 0 });
  }
  return nodes;
}

/**
 * From left to right, with the larger side of each merge first.
 * @param {ClusterData["linkage"]} linkage
 */
function leafOrder(linkage) {
  const n = linkage.length + 1, order = [];
  const size = (/** @type {number} */ node) => node < n ? 0 : linkage[node - n][3];
  for (const waiting = [2 * n - 2]; waiting.length;) {
    const node = waiting.pop() || 0;
    if (node < n) order.push(node);
    else waiting.push(...[linkage[node - n][1], linkage[node - n][0]].sort((a, b) => size(a) - size(b)));
  }
  return order;
}

/** @param {HTMLCanvasElement} canvas @param {ClusterData} data @returns {Mark[]} */
function drawDendrogram(canvas, data) {
  const context = freshContext(canvas), nodes = treeNodes(data), leaves = leafOrder(data.linkage);
  const step = (canvas.clientWidth - PLOT_LEFT - PLOT_EDGE) / leaves.length, hasNames = step >= 12;
  const widest = leaves.reduce((most, leaf) => Math.max(most, context.measureText(nodes[leaf].name).width), 0);
  const bottom = canvas.clientHeight - (hasNames ? Math.min(widest, 130) + 14 : 24);
  const up = new Scale(nodes.map(({ height }) => height), bottom, PLOT_EDGE, 0);
  drawGrid(context, up, null);
  leaves.forEach((leaf, place) => { nodes[leaf].x = PLOT_LEFT + (place + 0.5) * step; });
  context.lineWidth = step > 4 ? 1.5 : 0.7;
  data.linkage.forEach(([left, right], index) => {
    const node = nodes[leaves.length + index];
    node.x = (nodes[left].x + nodes[right].x) / 2;
    for (const child of [nodes[left], nodes[right]]) {
      context.strokeStyle = child.group < 0 ? themeValue("text") : groupColour(child.group);
      context.beginPath();
      context.moveTo(child.x, up.at(child.height));
      context.lineTo(child.x, up.at(node.height));
      context.lineTo(node.x, up.at(node.height));
      context.stroke();
    }
  });
  context.textAlign = "right";
  return leaves.sort((a, b) => nodes[a].group - nodes[b].group).map((leaf) => {
    const { x, group, name, size } = nodes[leaf], width = clamp(step, 3, 8);
    context.fillStyle = groupColour(group);
    context.fillRect(x - width / 2, bottom, width, hasNames ? 4 : 12);
    context.save();
    context.translate(x, bottom + 9);
    context.rotate(-Math.PI / 2);
    context.fillStyle = themeValue("text");
    if (hasNames) context.fillText(shorten(name, 24), 0, 0, 130);
    context.restore();
    return { x, y: NaN, lines: [size > 1 ? `${name} and ${size - 1} like it` : name, `Group ${group + 1}`] };
  });
}
