// The graph, from its boxes to their places.

/** A box of the graph: a step, or a stack of like steps. */
interface OutlineNode {
  step: number;
  members: number[];
  /** The opened stage that it is drawn inside. */
  within: number;
  helpers: number;
  isOpen: boolean;
  /** For one of several calls of a function, which it is, from 1. */
  ordinal?: number;
  /** For a stack, the step by which the address names it. */
  stack?: number;
}

/** A file between boxes. `home` is the box that it is drawn beside, and `step` what a click selects. */
interface FileBox {
  id: number;
  name: string;
  home: number;
  writer: number | undefined;
  readers: number[];
  step: number;
}

interface Outline {
  nodes: OutlineNode[];
  files: FileBox[];
  edges: [number, number][];
  /** The edges that lead back to an earlier box. */
  back: [number, number][];
  /** From box to box, how the chosen fault was used. */
  uses: [number, number][];
  /** The box that the camera should find. */
  focus: number;
  /** How many boxes are left out on each side, and the nearest of them. */
  earlier: [number, number];
  later: [number, number];
}

interface Gist {
  text: string;
  isPath: boolean;
}

interface Point {
  x: number;
  y: number;
}

interface Box extends Point {
  width: number;
  height: number;
}

/** The outline around an agent, a run or an opened step. */
interface Group extends Box {
  kind: string;
  label: string;
  inner: (Box | Group)[];
}

/** Where a camera is. */
interface CameraPosition extends Point {
  scale: number;
}

interface Layout {
  bounds: Box;
  boxes: Map<number, Box>;
  groups: Group[];
  lines: { from: number; to: number; path: string }[];
  isDownward: boolean;
}
