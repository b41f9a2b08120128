// A zoomable flame graph, with the root on top. It knows only widths: a Picture gives the colours
// and the words. It never takes the wheel from the page: it shows the rows that fit, or on request
// all of them. The canvas is as tall as what is in view, whatever the depth.
// Keys of the view: zoom, tall.

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.4;
const NARROWEST_LABEL = 28;
/** How many of a zoomed frame's ancestors stay in view if the rows do not all fit. */
const ANCESTORS_SHOWN = 3;
const FLAME_HINT = "Click a frame to zoom in. Keys: arrows move, Enter zooms in, Escape zooms out, / searches.";

/**
 * @typedef {object} Picture
 * @property {Tree | InvertedTree} tree
 * @property {(node: number) => number} width with its descendants'
 * @property {(node: number) => string} colour
 * @property {(node: number) => string[]} describe the name, and then the figures
 * @property {(node: number) => number} [underlined] a part of its width
 * @property {(node: number) => void} [onCursor]
 */
/** @typedef {{node: number, x: number, width: number}} Box */

/**
 * What tells a node's children apart in any range: a hash of the name, and a mark for each namesake before.
 * @param {Picture["tree"]} tree @param {number} node
 */
function childrenByKey(tree, node) {
  /** @type {Map<string, number>} */
  const children = new Map();
  for (const child of tree.children(node)) {
    let key = hashOf(tree.frameOf(child).name).toString(36);
    while (children.has(key)) key += "_";
    children.set(key, child);
  }
  return children;
}

/** @param {Picture["tree"]} tree @param {number} node */
function pathTo(tree, node) {
  const keys = [];
  for (let at = node; at > 0; at = tree.parent[at]) {
    for (const [key, child] of childrenByKey(tree, tree.parent[at])) if (child === at) keys.unshift(key);
  }
  return keys.join(".");
}

/**
 * The last node on the path that has a width.
 * @param {Picture} picture @param {string} path
 */
function nodeAt({ tree, width }, path) {
  let node = 0;
  for (const key of path.split(".")) {
    const child = childrenByKey(tree, node).get(key);
    if (!child || !width(child)) break;
    node = child;
  }
  return node;
}

class FlameGraph {
  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    this.element = byId("flame");
    this.sheet = append(this.element, "div");
    this.canvas = append(this.sheet, "canvas");
    /** @type {Picture | null} */
    this.picture = null;
    this.zoom = "";
    this.zoomed = 0;
    this.cursor = 0;
    /** @type {Box[][]} By depth, from left to right. */
    this.rows = [];

    addEventListener("scroll", () => this.draw(), true);
    this.element.addEventListener("keydown", (event) => this.press(event));
    for (const type of ["focus", "blur"]) this.element.addEventListener(type, () => this.draw());
    tooltip.attach(this.canvas, (x, y) => {
      const box = this.boxAt(x, y);
      return box && this.picture?.describe(box.node);
    });
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event.offsetX, event.offsetY);
      if (box) this.zoomTo(box.node);
    });
    byId("unzoom").addEventListener("click", () => this.zoomTo(0));
    byId("tall").addEventListener("click", () => {
      address.change({ tall: !address.get("tall") });
      this.element.scrollIntoView({ block: "nearest" });
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.layOut())).observe(this.element);
    addEventListener("resize", () => this.layOut());
  }

  /** @param {Picture} picture */
  show(picture) {
    const zoom = this.address.get("zoom");
    const cursor = this.picture && zoom === this.zoom ? pathTo(this.picture.tree, this.cursor) : zoom;
    this.picture = picture;
    this.zoom = zoom;
    this.zoomed = nodeAt(picture, zoom);
    this.cursor = nodeAt(picture, cursor);
    this.element.classList.toggle("tall", Boolean(this.address.get("tall")));
    byId("unzoom").hidden = !zoom;
    this.layOut();
    if (!this.rows[picture.tree.depth[this.cursor]]?.some((box) => box.node === this.cursor)) this.cursor = this.zoomed;
    this.element.scrollTop = (picture.tree.depth[this.zoomed] - ANCESTORS_SHOWN) * ROW_HEIGHT;
    this.moveCursor(picture, this.cursor);
    if (zoom && picture.tree.depth[this.zoomed] < zoom.split(".").length) {
      byId("frame").textContent = "The zoomed frame has no samples here, so the graph is zoomed out until it has.";
    } else if (!this.cursor) byId("frame").textContent = FLAME_HINT;
  }

  /** @param {number} node */
  zoomTo(node) {
    if (!this.picture) return;
    this.cursor = node;
    this.address.change({ zoom: pathTo(this.picture.tree, node) });
  }

  layOut() {
    if (!this.picture) return;
    const { element, zoomed } = this, { tree, width: widthOf } = this.picture;
    const width = element.clientWidth, scale = width / widthOf(zoomed);
    this.rows = [];
    for (let node = zoomed; node >= 0; node = tree.parent[node]) this.rows.unshift([{ node, x: 0, width }]);
    for (let depth = tree.depth[zoomed]; depth < this.rows.length; depth++) {
      const row = [];
      for (const box of this.rows[depth]) {
        let x = box.x;
        for (const node of tree.children(box.node)) {
          if (widthOf(node) * scale >= NARROWEST_BOX) row.push({ node, x, width: widthOf(node) * scale });
          x += widthOf(node) * scale;
        }
      }
      if (row.length) this.rows.push(row);
    }
    const height = this.rows.length * ROW_HEIGHT, isTall = element.classList.contains("tall");
    this.sheet.style.height = `${height}px`;
    // A canvas that is left taller than the sheet would hold the element open.
    this.canvas.style.height = `${Math.min(height, innerHeight)}px`;
    this.canvas.style.height = `${Math.min(height, innerHeight, element.clientHeight)}px`;
    byId("tall").hidden = !isTall && height <= element.clientHeight;
    byId("tall").textContent = isTall ? "Show fewer levels" : `Show all ${formatCount(this.rows.length)} levels`;
    this.draw();
  }

  /** How far down the sheet the canvas is. */
  top() {
    return this.canvas.getBoundingClientRect().top - this.sheet.getBoundingClientRect().top;
  }

  draw() {
    const { picture } = this;
    if (!picture) return;
    const context = freshContext(this.canvas), ink = themeValue("text"), underline = themeValue("underline");
    const top = Math.round(this.top()), first = Math.floor(top / ROW_HEIGHT);
    const shown = this.rows.slice(first, Math.ceil((top + this.canvas.clientHeight) / ROW_HEIGHT));
    const marksCursor = this.element.matches(":focus-visible");
    shown.forEach((row, index) => {
      const depth = first + index, y = depth * ROW_HEIGHT - top;
      for (const box of row) {
        const width = box.width > 3 ? box.width - 1 : box.width;
        context.globalAlpha = depth < picture.tree.depth[this.zoomed] ? 0.55 : 1;
        context.fillStyle = picture.colour(box.node);
        context.fillRect(box.x, y, width, ROW_HEIGHT - 1);
        context.globalAlpha = 1;
        const part = picture.underlined?.(box.node);
        context.fillStyle = underline;
        if (part) context.fillRect(box.x, y + ROW_HEIGHT - 3, Math.max(1, width * part / picture.width(box.node)), 2);
        context.fillStyle = context.strokeStyle = ink;
        if (box.width >= NARROWEST_LABEL) FlameGraph.drawLabel(context, picture.tree.frameOf(box.node), box, y);
        if (marksCursor && box.node === this.cursor) {
          context.lineWidth = 2;
          context.strokeRect(box.x + 1, y + 1, box.width - 3, ROW_HEIGHT - 3);
        }
      }
    });
    tooltip.refresh();
  }

  /** @param {CanvasRenderingContext2D} context @param {Frame} frame @param {Box} box @param {number} y */
  static drawLabel(context, { name, inlined }, box, y) {
    const room = box.width - 8;
    context.font = inlined ? `italic ${CANVAS_FONT}` : CANVAS_FONT;
    let label = shorten(name, Math.ceil(room / 3));
    for (let width; (width = context.measureText(label).width) > room && label.length > 1;) {
      label = shorten(name, Math.min(label.length - 1, Math.ceil(label.length * room / width)));
    }
    context.fillText(label, box.x + 4, y + ROW_HEIGHT / 2);
  }

  /** @param {number} x @param {number} y on the canvas */
  boxAt(x, y) {
    const row = this.rows[Math.floor((y + this.top()) / ROW_HEIGHT)] || [];
    return row.find((box) => box.x <= x && x < box.x + box.width);
  }

  /** @param {Picture} picture @param {number} node */
  moveCursor(picture, node) {
    const { element } = this, y = picture.tree.depth[node] * ROW_HEIGHT, [name, ...facts] = picture.describe(node);
    this.cursor = node;
    element.scrollTop = clamp(element.scrollTop, y + ROW_HEIGHT - element.clientHeight, y);
    byId("frame").textContent = [shorten(name, 100), ...facts].join(" · ");
    picture.onCursor?.(node);
    this.draw();
  }

  /**
   * The box to which an arrow key leads from the cursor, if any.
   * @param {Picture} picture @param {string} key
   */
  neighbour({ tree }, key) {
    const { cursor } = this, depth = tree.depth[cursor], row = this.rows[depth] || [];
    const place = row.findIndex((box) => box.node === cursor);
    if (key === "ArrowLeft") return row[place - 1];
    if (key === "ArrowRight") return row[place + 1];
    if (key === "ArrowUp") return depth ? { node: tree.parent[cursor] } : undefined;
    const callees = (this.rows[depth + 1] || []).filter((box) => tree.parent[box.node] === cursor);
    return callees.sort((a, b) => b.width - a.width)[0];
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { picture } = this;
    if (!picture || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") this.zoomTo(this.cursor);
    else if (event.key === "Escape") this.zoomTo(0);
    else if (event.key.startsWith("Arrow")) {
      this.moveCursor(picture, (this.neighbour(picture, event.key) || { node: this.cursor }).node);
      const y = this.sheet.getBoundingClientRect().top + picture.tree.depth[this.cursor] * ROW_HEIGHT;
      scrollBy(0, y - clamp(y, 0, innerHeight - ROW_HEIGHT));
    } else return;
    event.preventDefault();
  }
}
