// What the C side writes into a page, or answers to it. Numbers that name things are indexes.

type Language = "python" | "ruby" | "php" | "java" | "javascript";
type FrameKind = Language | "root" | "user" | "kernel" | "jit" | "program" | "image" | "missing";

interface Frame {
  name: string;
  kind: FrameKind;
  /** -1 for what is no code: the root, a program, and the marks of cut and pruned stacks. */
  image: number;
  /** The row of the table of symbols, or -1. */
  symbol: number;
  inlined: boolean;
}

/** A step of the timeline, from the start of its first slice to the end of its last. */
interface Step {
  from_ms: number;
  to_ms: number;
}

/** Samples, and the events that they stand for. */
type Amount = [samples: number, count: number];

interface EventData {
  name: string;
  /** Whether it counts nanoseconds: of waiting if `is_wait`, and else of CPU time. */
  is_time: boolean;
  is_wait: boolean;
  /** Each run is a step, an origin, the events per sample, and then pairs of a node and its own
   * samples. A node is given as the difference from the one before. */
  runs: number[][];
  /** The exact sums, if the runs are drawn from a subset of the samples. */
  totals?: [step: number, origin: number, samples: number, count: number][];
  /** Samples whose stacks were shortened to keep the page small. */
  pruned: number;
  /** If any were: the totals from before pruning, for each symbol and each image. */
  exact?: { symbols: Amount[]; images: Amount[] };
}

interface PageData {
  version: string;
  /** Whether all that ran was sampled and selected. */
  is_whole: boolean;
  /** The selectors, as flags. */
  selection: string;
  hosts: string[];
  zone: { name: string; offset_ms: number };
  has_stacks: boolean;
  /** `all`, `lost` and `throttled` are of the whole time range, the others of the selection. */
  samples: Record<"all" | "lost" | "throttled" | "selected" | "unnamed" | "cut" | "failed" | "stackless", number>;
  /** How many of the selected samples the runs rest on. If fewer than all, the runs are estimates. */
  kept: number;
  notes: string[];
  steps: Step[];
  images: string[];
  image_ids: string[];
  /** Those of the images that hold an interpreter or a virtual machine. */
  runtime_images: number[];
  symbols: { name: string; image: number }[];
  frames: Frame[];
  /** Node 0 is the root. A node's parent is `up` places before it. */
  nodes: { up: number[]; frame: number[] };
  processes: { name: string; pid: number | null; app: string }[];
  units: string[];
  commands: string[];
  /** Empty, and an origin's state is -1, unless the samples are waits. */
  states: string[];
  /** An origin of `totals` has the process -1. */
  origins: { process: number; unit: number; host: number; command: number; state: number }[];
  events: EventData[];
  findings?: Finding[];
  /** What a saved page opens on: see address.js. */
  view?: string;
}

/** What `everprof summary` found, the most important first. */
interface Finding extends Step {
  kind: string;
  text: string;
}

/** The server's answer to /extent: all the time that it has. */
interface Extent extends Step {
  zone: PageData["zone"];
  has_waits: boolean;
}

/** Its answer to /source. */
interface Listed {
  listing: string;
  warnings: string[];
}

/** A call path of `diff`, with its callees. The parent is `up` nodes before.
 * `base` and `new` are in percent: of the base's whole cost, or of each side where shares are compared. */
interface DiffNode {
  name: string;
  up: number;
  base: number;
  new: number;
  significant: boolean;
}

/** What `diff --format json` gives, and more. */
interface DiffData {
  event: string;
  compare: "cost" | "share";
  whole: string | null;
  /** `cost_scale` turns a row's cost into `cost_unit`. */
  sides: { text: string; cost_scale: number }[];
  cost_unit: string;
  nodes: DiffNode[];
  rows: DiffRow[];
  /** How many rows `event` has, of which `rows` may be only the first. */
  n_rows: number;
  view?: string;
}

interface DiffRow {
  event: string;
  image: string | null;
  function_address?: string | null;
  symbol: string | null;
  base: { percent: number; cost: number };
  new: { cost: number };
  change_percent: number;
  change_points: number;
  significant: boolean;
}

interface ClusterMember {
  name: string;
  samples: number;
  leaf: number;
  scores: number[];
  /** Its samples in the first few of `features` and `other_features`. */
  values: number[];
}

interface Cluster {
  name: string;
  finding: string | null;
  members: ClusterMember[];
}

interface ClusterFeature {
  name: string;
  image: string | null;
  f_ratio: number;
  means: number[];
}

/** What `cluster --format json` gives, and more. */
interface ClusterData {
  from: string | null;
  to: string | null;
  selected: number;
  method: string;
  seed: number;
  verdict: string;
  notes: string[];
  clusters: Cluster[];
  features: ClusterFeature[];
  other_features: ClusterFeature[];
  components: { percent: number; loadings: { name: string; loading: number }[] }[];
  linkage: [left: number, right: number, height: number, members: number][];
}

interface PlotAxis {
  name: string;
  value: (member: ClusterMember) => number;
}

/** Something drawn, and what to say of it. A `y` of NaN is at every height. */
interface Mark {
  x: number;
  y: number;
  lines: string[];
}
