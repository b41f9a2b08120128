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

/** @param {typeof INLINED} shade @param {number} lightness the theme's */
function colourOf({ hue, saturation }, lightness, name = "") {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 64); i++) hash = Math.imul(hash + name.charCodeAt(i), 0x9e3779b1);
  const wobble = (hash >> 24) / 128, glow = ((hash << 8) >> 24) / 128;
  const dark = lightness < 50;
  return `hsl(${hue + 6 * wobble}, ${saturation * (dark ? 0.75 : 1)}%, ${lightness + 4 * glow}%)`;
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
