// Frames' colours. The hue tells the kind, and varies a little with the name to set neighbours apart.

/** @type {Record<FrameKind, {hue: number, saturation: number, label: string}>} */
const FRAME_KINDS = {
  user: { hue: 24, saturation: 84, label: "user" },
  kernel: { hue: 208, saturation: 66, label: "kernel" },
  jit: { hue: 135, saturation: 44, label: "JIT" },
  python: { hue: 168, saturation: 56, label: "Python" },
  ruby: { hue: 328, saturation: 70, label: "Ruby" },
  php: { hue: 250, saturation: 62, label: "PHP" },
  java: { hue: 100, saturation: 54, label: "Java" },
  javascript: { hue: 286, saturation: 52, label: "JavaScript" },
  root: { hue: 35, saturation: 9, label: "" },
  program: { hue: 35, saturation: 9, label: "" },
  image: { hue: 35, saturation: 22, label: "" },
  missing: { hue: 350, saturation: 28, label: "missing callers" },
};
const INLINED = { hue: 54, saturation: 72, label: "inlined" };

/** @param {Frame} frame */
function shadeOf(frame) {
  return frame.inlined ? INLINED : FRAME_KINDS[frame.kind];
}

/**
 * The relative luminance of WCAG.
 * @param {number} hue @param {number} saturation @param {number} lightness both in percent
 */
function luminanceOf(hue, saturation, lightness) {
  const reach = saturation * Math.min(lightness, 100 - lightness) / 100;
  const [red, green, blue] = [0, 8, 4].map((turn) => {
    const sector = (turn + hue / 30 + 12) % 12;
    const value = (lightness - reach * clamp(Math.min(sector - 3, 9 - sector), -1, 1)) / 100;
    return value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
  });
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

/**
 * The nearest colour on which labels and the search's underline have a contrast of 4.5:1. At one
 * lightness, yellow is far brighter than blue.
 * @param {number} hue @param {number} saturation @param {number} lightness
 */
function readableColour(hue, saturation, lightness) {
  let fitted = lightness;
  while (lightness < 50 && luminanceOf(hue, saturation, fitted) > 0.11) fitted -= 1;
  while (lightness >= 50 && luminanceOf(hue, saturation, fitted) < 0.36) fitted += 1;
  return `hsl(${hue}, ${saturation}%, ${fitted}%)`;
}

/** @param {typeof INLINED} shade @param {number} lightness the theme's */
function colourOf({ hue, saturation }, lightness, name = "") {
  const hash = name ? hashOf(name.slice(0, 64)) : 0, wobble = (hash >> 24) / 128, glow = ((hash << 8) >> 24) / 128;
  return readableColour(hue + 6 * wobble, saturation * (lightness < 50 ? 0.75 : 1), lightness + 4 * glow);
}

/**
 * Lists the kinds that occur.
 * @param {Frame[]} frames @param {number} lightness
 */
function drawLegend(frames, lightness) {
  const used = new Set(frames.map(shadeOf)), legend = byId("legend");
  legend.replaceChildren();
  const { user, jit, kernel, missing } = FRAME_KINDS;
  for (const shade of [...LANGUAGES.map((kind) => FRAME_KINDS[kind]), user, INLINED, jit, kernel, missing]) {
    if (!used.has(shade)) continue;
    const item = append(legend, "li");
    append(item, "i").style.background = colourOf(shade, lightness);
    item.append(shade.label);
  }
}
