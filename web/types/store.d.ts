// What the server sends for the pages about a store. `schemas/openapi.json` describes most of it.

interface ShownCost {
  usd: number;
  calls: number;
  short: string;
  text: string;
}

interface SessionRow {
  session_id: string;
  parent: string | null;
  depth: number;
  title: string | null;
  project: string | null;
  branch: string | null;
  client: string | null;
  started_at: string | null;
  ended_at: string | null;
  forked_at: string | null;
  events: number;
  cost: ShownCost | null;
  is_archived: boolean;
}

interface SessionRows {
  sessions: SessionRow[];
  older: number;
  unreadable: string[];
  warnings: string[];
}

type Standing =
  | { counts: Record<string, number>; root_cause: string | null; has_gaps: boolean }
  | { error: string };

interface Hit {
  session_id: string;
  project: string | null;
  hash: string;
  timestamp: string;
  untimed: boolean;
  name: string;
  outcome: string | null;
  state: string | null;
  part: string;
  excerpt: { before: string; matched: string; after: string };
}

interface SearchResults {
  hits: Hit[];
  total: number;
  sessions_with_hits: number;
  sessions_searched: number;
  unreadable: string[];
  warnings: string[];
}

interface Action {
  session_id: string;
  hash: string;
  timestamp: string;
  untimed: boolean;
  kinds: string[];
  approval: string;
  approval_basis: string;
  outcome: string;
  tool: string;
  command: string | null;
  targets: { name: string }[];
}

interface Violation {
  session_id: string;
  hash: string;
  message: string;
}

interface Audit {
  actions: Action[];
  violations: Violation[];
  undecided: Violation[];
  passed: boolean | null;
  counts: Record<string, Record<string, number>>;
  sessions: number;
  calls: number;
  limits: { unreadable_sessions: string[] };
  warnings: string[];
}

interface CostLine {
  key: string | null;
  title: string | null;
  cost: ShownCost;
}

interface CostPage {
  total: ShownCost;
  days: CostLine[];
  rows: CostLine[];
  caveats: string[];
  prices_date: string;
  unreadable: string[];
  warnings: string[];
}

interface BlamedLine {
  line: number;
  hash: string | null;
  matched: string | null;
  from_snapshot: boolean | null;
}

interface CitedStep {
  session_id: string;
  hash: string;
  name: string;
  state: string;
  reach?: string;
  live: boolean;
  model: string | null;
  prompt: { text: string | null } | null;
}

interface BlamePage {
  file: string;
  lines: BlamedLine[];
  texts: (string | null)[];
  steps: CitedStep[];
  limits: { text: string }[];
  warnings: string[];
}

interface ChangedFile {
  path: string;
  renamed_from: string | null;
  change: string;
  certainty: string;
  added: number | null;
  removed: number | null;
  steps: string[];
  doubts: { step: string; text: string }[];
}

interface Changes {
  session_id: string;
  files: ChangedFile[];
  patch: string;
  root: string | null;
  added: number;
  removed: number;
  changed_back: string[];
  unobserved_steps: string[];
  steps_without_paths: string[];
}
