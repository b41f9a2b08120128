// A zoomable flame graph of a Tree, with the root on top. It knows only widths: its owner gives
// the colours and the words. The canvas is as tall as what is in view, whatever the depth.

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.4;
const NARROWEST_LABEL = 28;

/**
 * @typedef {object} FlameOwner
 * @property {(node: number) => string} colour
 * @property {(node: number) => string[]} describe lines for the tooltip
 * @property {(node: number) => void} onCursor a frame was clicked, or reached with a key
 * @property {() => void} onZoom
 */
/** @typedef {{node: number, x: number, width: number}} Box */

class FlameGraph {
  /** @param {HTMLElement} element @param {Tree} tree @param {FlameOwner} owner */
  constructor(element, tree, owner) {
    this.element = element;
    this.sheet = append(element, "div");
    this.canvas = append(this.sheet, "canvas");
    this.tree = tree;
    this.owner = owner;
    this.widths = new Float64Array(tree.size);
    /** @type {Float64Array | null} */
    this.underlined = null;
    this.zoomed = 0;
    this.cursor = 0;
    /** @type {Box[][]} By depth, from left to right. */
    this.rows = [];

    element.addEventListener("scroll", () => this.draw());
    element.addEventListener("keydown", (event) => this.press(event));
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("pointermove", (event) => {
      const box = this.boxAt(event);
      if (box) showTooltip(event, owner.describe(box.node));
      else hideTooltip();
    });
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box) this.zoom(box.node);
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.layOut())).observe(element);
  }

  /** @param {Tree} tree of the widths that follow */
  setTree(tree) {
    this.tree = tree;
    this.widths = new Float64Array(tree.size);
    this.underlined = null;
    this.zoomed = this.cursor = 0;
  }

  /** @param {Float64Array} widths for each node, with its descendants' */
  show(widths) {
    this.widths = widths;
    let node = this.zoomed;
    while (node && !widths[node]) node = this.tree.parent[node];
    this.zoomed = this.cursor = node;
    this.layOut();
    this.owner.onZoom();
  }

  /**
   * Underlines a part of each frame, which leads the eye to matches that are too narrow to draw.
   * @param {Float64Array | null} parts of the widths
   */
  underline(parts) {
    this.underlined = parts;
    this.draw();
  }

  /** @param {number} node */
  zoom(node) {
    this.zoomed = node;
    this.layOut();
    this.owner.onZoom();
    this.moveCursor(node);
  }

  layOut() {
    const { tree, widths, zoomed } = this;
    const width = this.element.clientWidth, scale = width / widths[zoomed];
    this.rows = [];
    for (let node = zoomed; node >= 0; node = tree.parent[node]) {
      this.rows.push([{ node, x: 0, width }]);
    }
    this.rows.reverse();
    for (let depth = tree.depth[zoomed]; depth < this.rows.length; depth++) {
      const row = [];
      for (const box of this.rows[depth]) {
        let x = box.x;
        for (let node = tree.firstChild[box.node]; node >= 0; node = tree.nextSibling[node]) {
          if (widths[node] * scale >= NARROWEST_BOX) row.push({ node, x, width: widths[node] * scale });
          x += widths[node] * scale;
        }
      }
      if (row.length) this.rows.push(row);
    }
    this.sheet.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    // A canvas that is left taller than the sheet would hold the element open.
    this.canvas.style.height = "0";
    this.canvas.style.height = `${this.element.clientHeight}px`;
    this.draw();
  }

  draw() {
    const context = freshContext(this.canvas), ink = themeValue("text"), underline = themeValue("match");
    const top = this.element.scrollTop, first = Math.floor(top / ROW_HEIGHT);
    const shown = this.rows.slice(first, Math.ceil((top + this.canvas.clientHeight) / ROW_HEIGHT));
    const marksCursor = this.element.matches(":focus-visible");
    shown.forEach((row, index) => {
      const depth = first + index, y = depth * ROW_HEIGHT - top;
      context.globalAlpha = depth < this.tree.depth[this.zoomed] ? 0.55 : 1;
      for (const box of row) {
        context.fillStyle = this.owner.colour(box.node);
        context.fillRect(box.x, y, box.width > 3 ? box.width - 1 : box.width, ROW_HEIGHT - 1);
        if (this.underlined && this.underlined[box.node]) {
          const part = this.underlined[box.node] / this.widths[box.node];
          context.fillStyle = underline;
          context.fillRect(box.x, y + ROW_HEIGHT - 4, box.width * part, 3);
        }
        context.fillStyle = context.strokeStyle = ink;
        if (box.width >= NARROWEST_LABEL) this.drawLabel(context, box, y);
        if (marksCursor && box.node === this.cursor) {
          context.lineWidth = 2;
          context.strokeRect(box.x + 1, y + 1, box.width - 3, ROW_HEIGHT - 3);
        }
      }
    });
  }

  /** @param {CanvasRenderingContext2D} context @param {Box} box @param {number} y */
  drawLabel(context, box, y) {
    const { name, inlined } = this.tree.frameOf(box.node), room = box.width - 8;
    context.font = inlined ? `italic ${CANVAS_FONT}` : CANVAS_FONT;
    let label = shorten(name, Math.ceil(room / 3));
    for (let width; (width = context.measureText(label).width) > room && label.length > 1;) {
      label = shorten(name, Math.min(label.length - 1, Math.ceil(label.length * room / width)));
    }
    context.fillText(label, box.x + 4, y + ROW_HEIGHT / 2);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.element.scrollTop) / ROW_HEIGHT)] || [];
    return row.find((box) => box.x <= offsetX && offsetX < box.x + box.width);
  }

  /** @param {number} node */
  moveCursor(node) {
    const { element } = this, y = this.tree.depth[node] * ROW_HEIGHT;
    this.cursor = node;
    element.scrollTop = clamp(element.scrollTop, y + ROW_HEIGHT - element.clientHeight, y);
    this.draw();
    this.owner.onCursor(node);
  }

  /**
   * The box to which an arrow key leads from the cursor, if any.
   * @param {string} key
   */
  neighbour(key) {
    const { tree, cursor } = this, depth = tree.depth[cursor], row = this.rows[depth] || [];
    const place = row.findIndex((box) => box.node === cursor);
    if (key === "ArrowLeft") return row[place - 1];
    if (key === "ArrowRight") return row[place + 1];
    if (key === "ArrowUp") return depth ? { node: tree.parent[cursor] } : undefined;
    const callees = (this.rows[depth + 1] || []).filter((box) => tree.parent[box.node] === cursor);
    return callees.sort((a, b) => b.width - a.width)[0];
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") this.zoom(this.cursor);
    else if (event.key === "Escape") this.zoom(0);
    else if (event.key.startsWith("Arrow")) {
      const box = this.neighbour(event.key);
      this.moveCursor(box ? box.node : this.cursor);
    } else return;
    event.preventDefault();
  }
}
