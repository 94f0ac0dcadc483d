// The page's JSON, as the exporter writes it. An `Offset` leads to a column of the other block.
// Times are nanoseconds on the page's clock, on which each input starts at about 0.

export type Offset = number;
/** From its start up to its end. */
export type Span = readonly [from: number, to: number];
export const ALL_TIME: Span = [-Infinity, Infinity];

export interface Input {
  name: string;
  facts: [string, string][];
  /** The recording's own time at the page's 0. */
  origin: string;
  times: Span | null;
  /** An index into `windows`, unless all of its time passed the filters. */
  windows: number | null;
  hidesThreads: boolean;
}

export interface Thread {
  name: string;
  pid: number;
  tid: number;
  process: string;
  /** It tells apart processes that had one pid. */
  processId: number;
  input: number;
  isIdle: boolean;
  windows: number | null;
  /** In a comparison, 0 is before and 1 is after. */
  side: number | null;
  /** Which of that side's runs it was part of. */
  run: number | null;
}

export interface SampledEvent {
  name: string;
  unit: string;
  samples: number;
  isDerived: boolean;
  hasWaits: boolean;
  isExact: boolean;
  holdsAmounts: boolean;
  isSigned: boolean;
  /** Whether each side of a comparison has it. */
  sides: [boolean, boolean];
}

export interface Pair {
  events: [number, number];
  /** Whether the two events measure the same thing. Otherwise only shares can be compared. */
  hasCosts: boolean;
  note: string | null;
}

export interface Sides {
  names: [string, string];
  runs: [number, number];
  areCommands: boolean;
  /** Of a capture with a baseline, the side that is shown at first. */
  usualSide: number | null;
  /** What `diff` compares by default, or else why it cannot. */
  pair?: Pair;
  problem?: string;
}

export interface Module {
  path: string;
  name: string;
  kind: string;
}

export interface Routine {
  name: string;
  short?: string;
  /** What it goes by in a comparison. */
  key?: string;
  module: number;
  /** It has no symbol, and goes by its module's name. */
  isUnnamed?: boolean;
}

export interface SourceText {
  file: string;
  /** The reader's own file. */
  from?: string;
  note: string;
  lines: [number, string][];
}

export interface Listing {
  sources: SourceText[];
  /** `origin` is the source line, if that differs from the one before. */
  instructions: [hexAddress: string, size: number, text: string, origin: string][];
  problem: string;
}

export interface StoredProfile {
  frames: Offset;
  nodes: Offset;
  samples: Offset;
  listings: Record<number, Listing | undefined>;
}

/**
 * | Kind    | An item's label                   | Its extra                                 |
 * |---------|-----------------------------------|-------------------------------------------|
 * | cpu     | The thread                        |                                           |
 * | runs    | The CPU plus 1, or 0              |                                           |
 * | waits   | State, end and reason, as bits    | 0, 1 for an interrupt, or the waker plus 2 |
 * | calls   | The thread that answered          |                                           |
 * | log     | Its text                          | The letter of its level                   |
 * | slices  | Its name                          | Its arguments as JSON, or 0               |
 * | counter | The value                         |                                           |
 */
export type TrackKind = "cpu" | "runs" | "waits" | "calls" | "log" | "slices" | "counter";

export interface StoredTrack {
  kind: TrackKind;
  input: number;
  name?: string;
  unit?: string;
  cpu?: number | null;
  /** The thread whose own track it is. */
  thread?: number | null;
  /** Or else any thread of the process that owns it. */
  ofProcess?: number | null;
  nests?: boolean;
  /** Whether its slices count in sums. On a page written with --tid, those of a process are only drawn. */
  isCounted?: boolean;
  rows: [Offset, length: number][];
}

export interface Mark {
  kind: "Start-up" | "Missed frame";
  name: string;
  process: string;
  why: string;
  input: number;
  start: number;
  length: number;
  thread: number | null;
  initialDisplay?: number | null;
  fullDisplay?: number | null;
  /** A text of JSON. */
  explanation?: number;
}

export interface Data {
  findings: { text: string; matters: boolean }[];
  /** The options that narrowed what the page holds. */
  filters: string;
  inputs: Input[];
  threads: Thread[];
  /** Lists of the stretches that passed the filters, as starts and ends by turns. */
  windows: number[][];
  events: SampledEvent[];
  comparison: Sides | null;
  modules: Module[];
  functions: Routine[];
  files: string[];
  /** The stacks as graphs show them, and if that differs, as they were recorded. */
  profiles: StoredProfile[];
  /** The step of samples' times. */
  tick: number;
  /** What weights have been multiplied by, to be whole numbers. */
  scale: number;
  tracks: StoredTrack[];
  flows: Offset;
  /** The kernel functions in which threads were blocked. */
  reasons: string[];
  marks: Mark[];
  traced: { name: string; count: number }[];
  texts: Offset;
}
