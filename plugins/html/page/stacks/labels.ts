// What tells the rows of a table, or the boxes of a tree, apart.

import type { Profile } from "../data/profile";
import type { Recording } from "../data/recording";
import type { Routine } from "../data/types";
import { memo } from "../memo";

/** As in `report`; as in its tree, `flamegraph` and `diff`; or as with `--sort dso`. */
export type Detail = "function" | "name" | "module";

export interface Label {
  name: string;
  short: string;
  /** What a link knows it by: the short name, unless another label has that too. */
  id: string;
  kind: "function" | "module" | "group";
  /** The functions that it stands for. */
  routines: number[];
}

export interface Labels {
  all: Label[];
  ofRoutine: Int32Array;
  /** The last is for the root. */
  ofFrame: Int32Array;
  /** That of the stacks which have lost all of their frames. */
  hidden: number;
}

export function groupLabel(name: string): Label {
  return { name, short: name, id: name, kind: "group", routines: [] };
}

function describe({ data }: Recording, routine: Routine, detail: Detail): Label {
  const { path, name: file } = data.modules[routine.module];
  if (detail === "module") return { name: path, short: file, id: path, kind: "module", routines: [] };
  const name = detail === "name" ? (routine.key ?? routine.name) : routine.name;
  const short = routine.short ?? name;
  return { name, short, id: name, kind: "function", routines: [] };
}

function shortenIds(labels: Label[]): void {
  const counts = new Map<string, number>();
  for (const { short } of labels) counts.set(short, (counts.get(short) ?? 0) + 1);
  for (const label of labels) if (counts.get(label.short) === 1) label.id = label.short;
}

export const labelsOf = memo((recording: Recording, profile: Profile, detail: Detail): Labels => {
  const { functions } = recording.data;
  const all: Label[] = [];
  const known = new Map<string | number, number>();
  const ofRoutine = new Int32Array(functions.length);
  for (const [index, routine] of functions.entries()) {
    const label = describe(recording, routine, detail);
    const key = detail === "function" ? index : label.name;
    ofRoutine[index] = known.get(key) ?? all.push(label) - 1;
    known.set(key, ofRoutine[index]);
    all[ofRoutine[index]].routines.push(index);
  }
  shortenIds(all);
  const hidden = all.push(groupLabel("[hidden]")) - 1;
  const ofFrame = Int32Array.from([...profile.frames.map((frame) => ofRoutine[frame.routine]), hidden]);
  return { all, ofRoutine, ofFrame, hidden };
}, 6);
