// Which frames the stacks lose. The tree itself never changes: each node only learns which node shows in its place.

import { type Profile, ROOT } from "../data/profile";
import type { Recording } from "../data/recording";
import { memo } from "../memo";
import { matchFunctions, matchModules } from "../patterns";
import type { State } from "../state";
import { type Detail, labelsOf } from "./labels";

const HIDDEN = 1;
const COLLAPSED = 2;
const IS_ROOT = 4;
/** It is one with a caller that has its label. */
const MERGES = 8;

/** By node, itself or else its nearest ancestor that is shown. None if all are. */
export type Shown = Int32Array | undefined;

export interface Shape {
  shown: Shown;
  /** Whether a node has lost its callees. */
  isCollapsed(node: number): boolean;
}

type Narrowing = Pick<State, "hide" | "hideModule" | "collapse" | "root" | "collapseRecursion">;

export function shownNode(shown: Shown, node: number): number {
  return shown ? shown[node] : node;
}

function actionsOfFrames(recording: Recording, profile: Profile, narrowing: Narrowing, detail: Detail): Uint8Array {
  const matchesAny = (patterns: string[], routine: number) =>
    patterns.some((pattern) => matchFunctions(recording, pattern).flags[routine]);
  const ofRoutine = recording.data.functions.map(({ module, isUnnamed }, routine) => {
    const isInHiddenModule = narrowing.hideModule.some((pattern) => matchModules(recording, pattern).flags[module]);
    let actions = 0;
    if (isInHiddenModule || matchesAny(narrowing.hide, routine)) actions |= HIDDEN;
    if (matchesAny(narrowing.collapse, routine)) actions |= COLLAPSED;
    if (narrowing.root === "" || matchesAny([narrowing.root], routine)) actions |= IS_ROOT;
    if (detail === "module" || (narrowing.collapseRecursion && !isUnnamed)) actions |= MERGES;
    return actions;
  });
  return Uint8Array.from(profile.frames, (frame) => ofRoutine[frame.routine]);
}

function shownNodes({ nodes }: Profile, actions: Uint8Array, labelOfFrame: Int32Array): Int32Array {
  const { parent, frame, end } = nodes;
  const shown = new Int32Array(parent.length);
  for (let node = 1; node < shown.length; node++) {
    const caller = shown[parent[node]];
    const action = actions[frame[node]];
    const isLost =
      caller === ROOT
        ? !(action & IS_ROOT)
        : action & MERGES && labelOfFrame[frame[caller]] === labelOfFrame[frame[node]];
    shown[node] = isLost || action & HIDDEN ? caller : node;
    if (action & COLLAPSED && shown[node] !== ROOT) {
      shown.fill(shown[node], node, end[node]);
      node = end[node] - 1;
    }
  }
  return shown;
}

const shapes = memo((recording: Recording, profile: Profile, narrowing: string, detail: Detail): Shape => {
  const actions = actionsOfFrames(recording, profile, JSON.parse(narrowing), detail);
  const keepsAll = actions.every((action) => action === IS_ROOT);
  return {
    shown: keepsAll ? undefined : shownNodes(profile, actions, labelsOf(recording, profile, detail).ofFrame),
    isCollapsed: (node) => (actions[profile.nodes.frame[node]] & COLLAPSED) !== 0,
  };
}, 3);

export function shapeOf(recording: Recording, profile: Profile, state: Narrowing, detail: Detail): Shape {
  const { hide, hideModule, collapse, root, collapseRecursion } = state;
  const narrowing = JSON.stringify({ hide, hideModule, collapse, root, collapseRecursion });
  // Labels matter only to frames that merge.
  return shapes(recording, profile, narrowing, collapseRecursion || detail === "module" ? detail : "function");
}
