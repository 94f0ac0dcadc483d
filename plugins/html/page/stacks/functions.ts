// Each function's own and total weight.

import { WAITS } from "../data/profile";
import { memo } from "../memo";
import type { Label, Labels } from "./labels";
import type { Selection } from "./selection";
import type { Shown } from "./shape";
import { ownSums, totalSums } from "./walk";

export interface FunctionSum {
  label: Label;
  own: number;
  total: number;
  /** The part of the total that was spent waiting. */
  waiting: number;
}

/** The largest first, as `report` has them. */
export const functionSums = memo((selection: Selection, shown: Shown, labels: Labels): FunctionSum[] => {
  const own = ownSums(selection, shown, labels, selection.running("weight")).sums;
  const { sums: total, hits } = totalSums(selection, shown, labels, selection.running("weight"));
  const waiting =
    selection.profile.traits & WAITS ? totalSums(selection, shown, labels, selection.running("waiting")).sums : [];
  return labels.all
    .map((label, at) => ({ label, own: own[at], total: total[at], waiting: waiting[at] ?? 0 }))
    .filter((_, at) => hits[at] !== 0)
    .sort((a, b) => Math.abs(b.own) - Math.abs(a.own) || Math.abs(b.total) - Math.abs(a.total));
});
