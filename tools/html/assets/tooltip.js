// The tooltip. It tells of what is under the pointer now, also when the page moves or changes under
// a pointer that is still.

/** @typedef {(x: number, y: number) => string[] | undefined} Describer takes a point of its element */

class Tooltip {
  constructor() {
    /** @type {WeakMap<Element, Describer>} */
    this.describers = new WeakMap();
    /** @type {PointerEvent | null} */
    this.pointer = null;
    addEventListener("pointermove", (event) => this.follow(event));
    document.documentElement.addEventListener("pointerleave", () => this.follow(null));
    addEventListener("scroll", () => this.refresh(), true);
  }

  /** @param {Element} element @param {Describer} describe */
  attach(element, describe) {
    this.describers.set(element, describe);
  }

  /** @param {PointerEvent | null} pointer */
  follow(pointer) {
    this.pointer = pointer;
    this.refresh();
  }

  /** @param {number} x @param {number} y */
  linesAt(x, y) {
    const element = document.elementFromPoint(x, y);
    if (!element) return undefined;
    const { left, top } = element.getBoundingClientRect();
    return this.describers.get(element)?.(x - left, y - top);
  }

  refresh() {
    const box = byId("tooltip"), { clientX: x, clientY: y } = this.pointer || { clientX: -1, clientY: -1 };
    const lines = this.linesAt(x, y);
    box.hidden = !lines;
    if (!lines) return;
    box.replaceChildren();
    for (const line of lines) append(box, "div", shorten(line, LONGEST_SHOWN));
    box.style.left = "0";
    const room = document.documentElement.clientWidth - box.offsetWidth - 8, below = y + 18;
    box.style.left = `${clamp(x + 12, 0, room)}px`;
    box.style.top = `${below + box.offsetHeight < innerHeight ? below : Math.max(0, y - box.offsetHeight - 8)}px`;
  }
}

const tooltip = new Tooltip();
