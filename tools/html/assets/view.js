// What the parts of a page share: elements, canvases and the theme.
// Names reach the page only through textContent and fillText(), so they are never markup.

const CANVAS_FONT = "12px system-ui, sans-serif";
const LONGEST_SHOWN = 600;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * An input or a menu.
 * @param {string} id
 */
function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Appends a new element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 */
function append(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

/** @param {Element} parent @param {string} text @param {() => void} onClick */
function appendButton(parent, text, onClick, className = "") {
  const button = append(parent, "button", text, className);
  button.addEventListener("click", onClick);
  return button;
}

/**
 * Gives an element the children that `fill` gives its copy. If one of its buttons had the keyboard, the one
 * in its place gets it. Children that would be the same are left, so that a click on one is not lost.
 * @param {string} id @param {(copy: HTMLElement) => void} fill
 */
function refill(id, fill) {
  const element = byId(id), copy = /** @type {HTMLElement} */ (element.cloneNode());
  fill(copy);
  if (copy.isEqualNode(element)) return;
  const place = [...element.querySelectorAll("button")].findIndex((button) => button === document.activeElement);
  element.replaceChildren(...copy.childNodes);
  const buttons = element.querySelectorAll("button");
  buttons[Math.min(place, buttons.length - 1)]?.focus({ preventScroll: true });
}

/**
 * Gives a menu these options, and chooses `wanted` or else the first. Returns what it chose.
 * @template {string} Value
 * @param {string} id @param {Value[]} values @param {string} wanted
 */
function fillMenu(id, values, wanted) {
  const menu = /** @type {HTMLSelectElement} */ (byId(id));
  // An open menu would close if it were filled again.
  if (menu.length !== values.length || values.some((value, index) => menu.options[index].value !== value)) {
    menu.replaceChildren(...values.map((value) => new Option(shorten(value, 40), value)));
  }
  menu.selectedIndex = Math.max(0, values.findIndex((value) => value === wanted));
  return values[menu.selectedIndex];
}

/**
 * Keeps one result for as long as it is asked for with the same inputs.
 * @template Result
 */
class Memo {
  constructor() {
    /** @type {{inputs: unknown[], result: Result} | null} */
    this.last = null;
  }

  /** @param {unknown[]} inputs @param {() => Result} compute */
  get(inputs, compute) {
    if (!this.last || this.last.inputs.some((input, index) => !Object.is(input, inputs[index]))) {
      this.last = { inputs, result: compute() };
    }
    return this.last.result;
  }
}

/** @param {string} name */
function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * Clears a canvas, and returns a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = CANVAS_FONT;
  context.textBaseline = "middle";
  return context;
}

/**
 * Follows the system's theme until the button is pressed.
 * @param {() => void} onChange
 */
function setUpTheme(onChange) {
  const root = document.documentElement, system = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} dark */
  const apply = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    onChange();
  };
  system.addEventListener("change", () => apply(system.matches));
  byId("theme").addEventListener("click", () => apply(root.dataset.theme !== "dark"));
  apply(system.matches);
}
