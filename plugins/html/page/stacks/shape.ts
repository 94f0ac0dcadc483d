// Which frames the stacks lose. The tree itself never changes: each node only learns which node shows in its place.

import { type Nodes, type Profile, ROOT } from "../data/profile";
import type { Recording } from "../data/recording";
import { memo } from "../memo";
import { matchFunctions, matchModules } from "../patterns";
import type { State } from "../state";
import { type Detail, labelsOf } from "./labels";

export const HIDDEN = 1;
const COLLAPSED = 2;
export const IS_ROOT = 4;
/** It is one with a caller that has its label. */
const MERGES = 8;

/** Gives a node itself, or else its nearest ancestor that is shown. None if all are. */
export type Shown = { inPlaceOf(node: number): number } | undefined;

export interface Shape {
  shown: Shown;
  /** By function, whether it is hidden. Set only if the stacks lose no other frames. */
  onlyHidden?: boolean[];
  /** Whether a node has lost its callees. */
  isCollapsed(node: number): boolean;
}

type Narrowing = Pick<State, "hide" | "hideModule" | "collapse" | "root" | "collapseRecursion">;

export function shownNode(shown: Shown, node: number): number {
  return shown ? shown.inPlaceOf(node) : node;
}

/**
 * Where frames are only hidden, a node's place is found by walking up from it. That is mostly a step or two, and a table
 * of all takes 40 ms on the benchmark. The table is made once the walks have had as many steps as it has entries.
 */
export class Places {
  private table?: Int32Array;
  private steps = 0;

  /** `actions` go by frame. */
  constructor(
    private readonly nodes: Nodes,
    private readonly actions: Uint8Array,
    private readonly labelOfFrame: Int32Array,
  ) {
    if (!onlyHides(actions)) this.table = shownNodes(nodes, actions, labelOfFrame);
  }

  inPlaceOf(node: number): number {
    if (this.table) return this.table[node];
    const { nodes, actions } = this;
    for (; node !== ROOT && actions[nodes.frame[node]] & HIDDEN; node = nodes.parent[node]) this.steps++;
    if (this.steps > nodes.parent.length) this.table = shownNodes(nodes, actions, this.labelOfFrame);
    return node;
  }
}

function onlyHides(actions: Uint8Array): boolean {
  return actions.every((action) => (action & ~HIDDEN) === IS_ROOT);
}

function actionsOfRoutines(recording: Recording, narrowing: Narrowing, detail: Detail): number[] {
  const matchesAny = (patterns: string[], routine: number) =>
    patterns.some((pattern) => matchFunctions(recording, pattern).flags[routine]);
  return recording.data.functions.map(({ module, isUnnamed }, routine) => {
    const isInHiddenModule = narrowing.hideModule.some((pattern) => matchModules(recording, pattern).flags[module]);
    let actions = 0;
    if (isInHiddenModule || matchesAny(narrowing.hide, routine)) actions |= HIDDEN;
    if (matchesAny(narrowing.collapse, routine)) actions |= COLLAPSED;
    if (narrowing.root === "" || matchesAny([narrowing.root], routine)) actions |= IS_ROOT;
    if (detail === "module" || (narrowing.collapseRecursion && !isUnnamed)) actions |= MERGES;
    return actions;
  });
}

function shownNodes(nodes: Nodes, actions: Uint8Array, labelOfFrame: Int32Array): Int32Array {
  const { parent, frame, end } = nodes;
  const shown = new Int32Array(parent.length);
  let rootEnd = 0;
  for (let node = 1; node < shown.length; node++) {
    const caller = shown[parent[node]];
    const action = actions[frame[node]];
    if (node >= rootEnd && action & IS_ROOT) rootEnd = end[node];
    const merges = action & MERGES && caller !== ROOT && labelOfFrame[frame[caller]] === labelOfFrame[frame[node]];
    shown[node] = node >= rootEnd || merges || action & HIDDEN ? caller : node;
    if (action & COLLAPSED && shown[node] !== ROOT) {
      shown.fill(shown[node], node, end[node]);
      node = end[node] - 1;
    }
  }
  return shown;
}

const shapes = memo((recording: Recording, profile: Profile, narrowing: string, detail: Detail): Shape => {
  const ofRoutine = actionsOfRoutines(recording, JSON.parse(narrowing), detail);
  const actions = Uint8Array.from(profile.frames, (frame) => ofRoutine[frame.routine]);
  const keepsAll = actions.every((action) => action === IS_ROOT);
  return {
    shown: keepsAll ? undefined : new Places(profile.nodes, actions, labelsOf(recording, profile, detail).ofFrame),
    onlyHidden: onlyHides(actions) ? ofRoutine.map((action) => (action & HIDDEN) !== 0) : undefined,
    isCollapsed: (node) => (actions[profile.nodes.frame[node]] & COLLAPSED) !== 0,
  };
}, 3);

export function shapeOf(recording: Recording, profile: Profile, state: Narrowing, detail: Detail): Shape {
  const { hide, hideModule, collapse, root, collapseRecursion } = state;
  const narrowing = JSON.stringify({ hide, hideModule, collapse, root, collapseRecursion });
  // Labels matter only to frames that merge.
  return shapes(recording, profile, narrowing, collapseRecursion || detail === "module" ? detail : "function");
}
