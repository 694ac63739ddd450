// What `src/serve/viewer` sends. An event is named by its `seq`, and -1 is none.

declare const dagre: typeof import("@dagrejs/dagre");

type Child = Node | string | false | null | undefined | Child[];

interface Frame {
  from: number;
  to: number;
  changes: [number, number, number][];
  root_causes: number[];
}

interface SceneData {
  session_id: string;
  heads: string;
  segments: [string, number][];
  states: string[];
  frames: Frame[];
  resume_from: number | null;
  boundary_candidate: number | null;
  warnings: string[];
  texts: string[];
  hashes: string;
  types: number[];
  titles: number[];
  agents: number[];
  runs: number[];
  gaps: number[];
  durations: number[];
  flags: number[];
  parents: number[];
  subjects: number[];
  grounds: number[];
  degrees: number[];
  edges: number[];
}

type ItemView =
  | { text: string; cut: boolean }
  | { columns: string[]; rows: (string | null)[][]; shape: [number, number] }
  | { fields: [string, ItemView][] }
  | { unreadable: string };

interface Item {
  name: string;
  file: string | null;
  written: boolean;
  is_value: boolean;
  size: number;
  masked: boolean;
  copy: boolean;
  state: string;
  view: ItemView | null;
}

interface Card {
  seq: number;
  hash: string;
  about: string | null;
  outcome: string | null;
  details: string[];
  signer?: string;
  data?: Record<string, unknown>;
  items?: Item[];
}

interface SessionRow {
  session_id: string;
  parent: string | null;
  boundary: string | null;
  depth: number;
  events: number;
  head: string;
  last_at: string;
  source: { format: string } | null;
  archive: string | null;
}

interface Overview {
  counts: Record<string, number>;
  root_cause: string | null;
  indicators: { label: string; value: string | null; band: string | null; text: string }[];
}

interface Verification {
  ok: boolean;
  damage: string[];
  warnings: string[];
  sessions: { events: number; head: string }[];
}

interface Diff {
  unchanged: number;
  shared_events: number;
  first_divergence: { name: string } | null;
  code: { path: string; patch: string | null }[];
  data: { name: string; differences: { output: string }[] }[];
  trust: { name: string; from: string; to: string }[];
  only_a: { name: string }[];
  only_b: { name: string }[];
}

interface Forked {
  session_id: string;
  redo: string[];
  kept: string[];
  effects: { name: string; hash: string; kinds: string[] }[];
  warnings: string[];
}

/** The server, or the file that the page was opened from. */
interface Source {
  /** For a file, its one session and what to say of it. */
  file: { session: string; note: string } | null;
  canWrite(): Promise<boolean>;
  sessions(): Promise<{ sessions: SessionRow[]; warnings: string[] }>;
  scene(session: string, at?: string): Promise<import("./src/scene.js").Scene>;
  heads(session: string): Promise<string>;
  overview(session: string): Promise<Overview>;
  verification(session: string): Promise<Verification>;
  cards(session: string, events: number[], brief: boolean): Promise<Card[]>;
  search(session: string, text: string): Promise<{ events: number[]; complete: boolean }>;
  diff(session: string, other: string): Promise<Diff | null>;
  post(session: string, route: string, body: object): Promise<unknown>;
}

/** What the address bar names. */
interface Address {
  session?: string;
  view?: string;
  step?: string;
  at?: string;
  with?: string;
  find?: string;
}

/** A box of the graph: a step, or a stack of like steps. */
interface OutlineNode {
  step: number;
  members: number[];
  /** The opened stage that it is drawn inside. */
  within: number;
  helpers: number;
  isOpen: boolean;
}

interface Outline {
  nodes: OutlineNode[];
  edges: [number, number][];
  /** The box that the camera should find. */
  focus: number;
  /** How many boxes are left out on each side, and the nearest of them. */
  earlier: [number, number];
  later: [number, number];
}

interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

interface Layout {
  width: number;
  height: number;
  boxes: Map<number, Box>;
  groups: (Box & { kind: string; label: string })[];
  lines: { from: number; to: number; path: string }[];
}
