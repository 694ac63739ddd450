// What the parts of the page hand to one another.

declare const dagre: typeof import("@dagrejs/dagre");

type Scene = import("../src/history/scene.js").Scene;
type Moment = import("../src/history/scene.js").Moment;
type Cards = import("../src/history/cards.js").Cards;
type FaultReach = import("../src/history/fault.js").FaultReach;

type Child = Node | string | false | null | undefined | Child[];

/** What the address bar names. */
type Address = {
  [
    key in
      | "page"
      | "session"
      | "view"
      | "step"
      | "at"
      | "from"
      | "top"
      | "whole"
      | "with"
      | "find"
      | "open"
      | "spread"
      | "unfold"
      | "calls"
      | "project"
      | "client"
      | "since"
      | "until"
      | "outcome"
      | "tool"
      | "state"
      | "action"
      | "approval"
      | "in"
      | "file"
      | "by"
      | "sort"
      | "rows"
  ]?: string;
};

interface Page {
  element: HTMLElement;
  /** What it adds to the header. */
  tools: Child;
  /** Takes in what has changed in the store. */
  refresh(): Promise<void>;
  /** Takes in what has changed in the address. */
  show(): unknown;
  place(): Address;
}

/** A field that stands for one part of the address. */
interface Filter {
  key: keyof Address;
  label: string;
  hint: string;
  choices?: string[];
  verb?: string;
}

/** What a page about the store asks, and how it draws the answer. */
interface Question<Answer> {
  main?: Filter;
  filters: Filter[];
  ask(place: Address): Promise<Answer>;
  draw(answer: Answer, place: Address): Child;
}

/** What the reader is looking at in one session. */
interface Reading {
  moment: Moment;
  /** An event, or -1. */
  selected: number;
  cards: Cards;
  /** How far the selected step spread, if it is a fault. */
  fault: FaultReach | null;
}

interface SessionView {
  tab?: string;
  isWide?: boolean;
  view: {
    element: HTMLElement;
    placeTracker?: import("../src/history/place.js").PlaceTracker;
    /** Is called when it has been put into the page, which undoes its scrolling. */
    onAttached?(): void;
    /** What a link to it needs, besides the address. */
    placeForLink?(): Address;
    show(reading: Reading): unknown;
    refresh?(): Promise<void>;
  };
}

/** An event for a view to go to. A place is put at the top, and anything else only in sight. */
interface Target {
  seq: number;
  isPlace: boolean;
}

/** Content as it is drawn. `isCut` says that the server has more of it. */
interface Drawn {
  body: Child;
  isLong: boolean;
  isCut: boolean;
}

/** A part of the conversation. Only one of calls has several events. */
interface Block {
  kind: "message" | "note" | "answered" | "calls";
  events: number[];
  startsDay: boolean;
  isOfSubagents: boolean;
}

/** A drawn block or call, and how to bring its states up to date. */
interface Entry {
  element: HTMLElement;
  update(reading: Reading): void;
}

/** The blocks of calls, and the calls, that the reader has unfolded. */
type Folds = Record<"blocks" | "calls", import("../src/common/address.js").NotedSteps>;
