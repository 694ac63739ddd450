// What `src/ops/viewer` sends of one session. An event is named by its `seq`, and -1 is none.

interface Frame {
  from: number;
  to: number;
  changes: [number, number, number][];
  root_causes: number[];
}

interface SceneData {
  session_id: string;
  title: string | null;
  project: string | null;
  heads: string;
  segments: [string, number][];
  states: string[];
  frames: Frame[];
  resume_from: number | null;
  boundary_candidate: number | null;
  files: { name: string; writer: number | null; readers: number[] }[];
  record_gaps: string[];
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

interface TableView {
  columns: string[];
  index_columns: number;
  rows: (string | null)[][];
  shape: [number, number];
}

type ItemView =
  { text: string } | TableView | { fields: [string, ItemView][] } | { unreadable: string };

/** How much of each item a card has. */
type Extent = "start" | "all";

interface Item {
  /** Its event. The page adds this. */
  seq: number;
  name: string;
  file: string | null;
  written: boolean;
  is_value: boolean;
  size: number;
  masked: boolean;
  copy: boolean;
  state: string;
  view: ItemView | null;
  cut: boolean;
}

type MarkdownNode = string | { tag: string; start?: number; children: MarkdownNode[] };

interface Argument {
  name: string;
  type: string;
  shape: number[];
  preview: string | null;
  source: [number, string] | null;
}

interface Edit {
  patch: string;
  cut: boolean;
  lacks_earlier_text: boolean;
}

interface Card {
  seq: number;
  hash: string;
  outcome: string | null;
  details: string[];
  signer?: string;
  about?: string | null;
  path?: string;
  previews?: [string, string][];
  data?: Record<string, unknown>;
  items?: Item[];
  arguments?: Argument[];
  edit?: Edit;
  said?: string;
  written?: string[];
  reply?: MarkdownNode[];
}

interface Indicator {
  label: string;
  value: string | null;
  band: string | null;
  text: string;
}

interface Verification {
  ok: boolean;
  damage: string[];
  warnings: string[];
  sessions: { events: number; head: string }[];
  content: { present: number; not_kept: number; erased: number; copied?: number };
}

/** A step, the step through which it used a fault, and the evidence. */
type FaultUser = [number, number, string | null];

interface ForkTree {
  sessions: { session_id: string; parent: string | null; boundary: string | null; depth: number }[];
  unreadable: number;
}

interface StepFate {
  fate: string;
  before: number | null;
  after: number | null;
  output: "same" | "changed" | "changed_inside" | "unknown";
  has_equal_inputs: boolean;
}

interface Fates {
  shared_events: number;
  code: { path: string; patch: string | null }[];
  steps: StepFate[];
}

interface CellDifference {
  columns: [string, [boolean, boolean]][];
  other_columns: number;
  key: string[];
  rows: { positions: (number | null)[]; cells: (string | null)[][] }[];
  counts: number[];
  is_reordered: boolean;
}

type Difference =
  CellDifference | { patch: string } | { values: (string | null)[] } | { unknown: string };

interface StepDifference {
  parts: [string, Difference][];
  cut: boolean;
}

interface Forked {
  session_id: string;
  redo: string[];
  kept: string[];
  effects: { name: string; hash: string; kinds: string[] }[];
  warnings: string[];
}

interface FileContents {
  included: number;
  shortened: number;
  absent: number;
  text_fields: string[];
  has_more_text_fields: boolean;
}
