// Each function's own and total weight.

import { WAITS } from "../data/profile";
import { memo } from "../memo";
import type { Label, Labels } from "./labels";
import type { Selection } from "./selection";
import type { Shape, Shown } from "./shape";
import { ownSums, totalSums } from "./sums";

export interface FunctionSum {
  label: Label;
  own: number;
  total: number;
  /** The part of the total that was spent waiting. */
  waiting: number;
}

const totalsOf = memo((selection: Selection, shown: Shown, labels: Labels) => {
  const { sums: total, hits } = totalSums(selection, shown, labels, selection.running("weight"));
  const hasWaits = selection.profile.traits & WAITS;
  const waiting = hasWaits ? totalSums(selection, shown, labels, selection.running("waiting")).sums : [];
  return { total, waiting, hits };
});

/** The largest first, as `report` has them. Each label must be of one function, or of one module. */
export const functionSums = memo((selection: Selection, { shown, onlyHidden }: Shape, labels: Labels) => {
  const own = ownSums(selection, shown, labels, selection.running("weight"));
  // Hiding one function changes the total of no other.
  const { total, waiting, hits } = totalsOf(selection, onlyHidden ? undefined : shown, labels);
  const sums: FunctionSum[] = [];
  for (const [at, label] of labels.all.entries()) {
    if (at !== labels.hidden && hits[at] && !onlyHidden?.[label.routines[0]]) {
      sums.push({ label, own: own.sums[at], total: total[at], waiting: waiting[at] ?? 0 });
    }
  }
  if (own.hits[labels.hidden]) {
    const weight = own.sums[labels.hidden];
    const ownWaiting = ownSums(selection, shown, labels, selection.running("waiting")).sums;
    sums.push({ label: labels.all[labels.hidden], own: weight, total: weight, waiting: ownWaiting[labels.hidden] });
  }
  return sums.sort((a, b) => Math.abs(b.own) - Math.abs(a.own) || Math.abs(b.total) - Math.abs(a.total));
});
