// What the tabs about stacks are drawn from. Each shows what one exporter would:
//
// | Tab                    | Exporter                      |
// |------------------------|-------------------------------|
// | Flame graph, Call tree | `flamegraph`, `report --tree` |
// | Functions              | `report`, `annotate`          |
// | Comparison             | `diff`                        |

import { type Profile } from "../data/profile";
import type { Recording } from "../data/recording";
import type { Input, Pair, SampledEvent } from "../data/types";
import { amount, percent } from "../format";
import { memo } from "../memo";
import { type Matches, matchFunctions, matchModules } from "../patterns";
import { ALL_INPUTS, inputChoices, type Scope, scopeOf } from "../scope";
import type { State } from "../state";
import { type Comparison, comparisonOf, pairOf } from "./comparison";
import { functionCosts } from "./costs";
import { type Label, type Labels, labelsOf } from "./labels";
import { innermostMatches, select } from "./select";
import type { Selection } from "./selection";
import { type Shape, shapeOf, type Shown } from "./shape";
import { Tree } from "./tree";

export type StackTab = "graph" | "tree" | "functions" | "compare";

const treeOf = memo(
  (
    recording: Recording,
    selection: Selection,
    shown: Shown,
    labels: Labels,
    group: string,
    isInverted: boolean,
    comparison: Comparison | undefined,
  ) => new Tree(recording, selection, shown, labels, { group, isInverted, sizeFactors: comparison?.factors() }),
  3,
);

/** The one that was named, or else the one that `diff` would compare, or else the first that the chosen side has. */
function chooseEvent({ data }: Recording, state: State, scope: Scope, usual: Pair | undefined): number {
  const named = data.events.findIndex((event) => event.name === state.event);
  const side = data.comparison ? scope.choice : undefined;
  const first = data.events.findIndex((event) => side === undefined || event.sides[side]);
  return named >= 0 ? named : (usual?.events[0] ?? Math.max(first, 0));
}

export class View {
  readonly profile: Profile;
  readonly scope: Scope;
  readonly event: SampledEvent;
  readonly selection: Selection;
  readonly labels: Labels;
  readonly shape: Shape;
  /** Set where two sides are compared. */
  readonly pair?: Pair;
  readonly comparison?: Comparison;
  /** Those of the search, if there is one. */
  readonly matches?: Matches;
  /** What shares are taken of. */
  readonly whole: number;

  constructor(
    readonly recording: Recording,
    readonly state: State,
    readonly tab: StackTab,
  ) {
    const sides = recording.data.comparison;
    this.profile = recording.profile(tab === "functions" ? "recorded" : "tidy");
    this.scope = scopeOf(recording, tab === "compare" ? { input: ALL_INPUTS, thread: "" } : state);
    const showsBoth = this.scope.choice === undefined && this.scope.thread === undefined;
    const compares = sides !== null && showsBoth && (tab === "compare" || tab === "graph");
    const event = chooseEvent(recording, state, this.scope, compares ? sides.pair : undefined);
    this.pair = compares ? pairOf(recording, event) : undefined;
    this.event = recording.data.events[this.pair?.events.includes(event) === false ? this.pair.events[0] : event];
    this.selection = select(recording, this.profile, this.scope, this.pair?.events ?? [event], state);
    if (sides && this.pair && !this.inputOutOfRange()) {
      this.comparison = comparisonOf(recording, sides, this.selection, this.pair.events, this.pair.hasCosts);
    }
    const detail = state.group === "module" ? "module" : tab === "functions" ? "function" : "name";
    this.labels = labelsOf(recording, this.profile, detail);
    this.shape = shapeOf(recording, this.profile, state, detail);
    this.matches = state.search ? matchFunctions(recording, state.search) : undefined;
    this.whole = (this.event.isSigned && this.selection.total("base")) || this.selection.total("magnitude");
  }

  /** One that was not being recorded at any time of the range. Its cost there is unknown, and not 0. */
  private inputOutOfRange(): Input | undefined {
    const { range } = this.state;
    return this.recording.data.inputs.find(
      ({ times }) => range && times && (times[1] < range[0] || range[1] <= times[0]),
    );
  }

  /** Why the sides are not compared. */
  comparisonProblem(): string | undefined {
    const input = this.pair && this.inputOutOfRange();
    return input
      ? `The range lies outside ${input.name}, so nothing is compared.`
      : this.recording.data.comparison?.problem;
  }

  tree(): Tree {
    const { recording, selection, shape, labels, state, comparison } = this;
    return treeOf(recording, selection, shape.shown, labels, state.group, state.invert, comparison);
  }

  /**
   * The view for one function's callers and lines. Those of two sides are never added up: they are of the second, or of
   * the first if only that has the function.
   */
  ofFunction(routine: number): { view: View; side?: string } {
    const { recording, state, tab, pair } = this;
    if (!pair && state.group !== "module") return { view: this };
    if (!pair) return { view: new View(recording, { ...state, group: "" }, tab) };
    const ofSide = (side: number) => {
      const input = inputChoices(recording)[side];
      const event = recording.data.events[pair.events[side]].name;
      return { view: new View(recording, { ...state, group: "", thread: "", input, event }, "tree"), side: input };
    };
    const after = ofSide(1);
    const isGone = functionCosts(recording, after.view.selection, after.view.shape, routine).whole.total === 0;
    return isGone ? ofSide(0) : after;
  }

  /** By stack, its innermost node that the search matches. None without a valid search. */
  matchedNodes(): Int32Array | undefined {
    return this.matches?.problem === "" ? innermostMatches(this.recording, this.profile, this.state.search) : undefined;
  }

  /** Where frames go by module, which of those the search matches by their own paths. */
  matchedModules(): boolean[] {
    const { group, search } = this.state;
    return group === "module" && search ? matchModules(this.recording, search).flags : [];
  }

  /** A module is marked if its path or one of its functions matches. */
  isMarked({ routines }: Label): boolean {
    const module = this.recording.data.functions[routines[0]]?.module;
    return this.matchedModules()[module] || routines.some((routine) => this.matches?.flags[routine]);
  }

  share(weight: number): string {
    return percent(weight, this.whole);
  }

  amount(weight: number): string {
    return amount(weight / this.recording.data.scale, this.event.unit);
  }
}
