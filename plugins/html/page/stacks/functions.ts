// Each function's own and total weight.

import { memo } from "../memo";
import type { Label, Labels } from "./labels";
import type { Selection } from "./selection";
import type { Shown } from "./shape";
import { chargeOwn, chargeTotal } from "./walk";

export interface FunctionSum {
  label: Label;
  own: number;
  total: number;
  /** The part of the total that was spent waiting. */
  waiting: number;
}

/** The largest first, as `report` has them. */
export const functionSums = memo((selection: Selection, shown: Shown, labels: Labels): FunctionSum[] => {
  const weight = selection.running("weight");
  const waited = selection.running("waiting");
  const hasWaits = selection.total("waiting") !== 0;
  const own = new Float64Array(labels.all.length);
  const total = new Float64Array(labels.all.length);
  const waiting = new Float64Array(labels.all.length);
  const isHit = new Uint8Array(labels.all.length);
  chargeOwn(selection, shown, labels, (label, low, high) => {
    own[label] += weight[high] - weight[low];
  });
  chargeTotal(selection, shown, labels, (label, low, high) => {
    isHit[label] = 1;
    total[label] += weight[high] - weight[low];
    if (hasWaits) waiting[label] += waited[high] - waited[low];
  });
  return labels.all
    .map((label, at) => ({ label, own: own[at], total: total[at], waiting: waiting[at] }))
    .filter((_, at) => isHit[at])
    .sort((a, b) => Math.abs(b.own) - Math.abs(a.own) || Math.abs(b.total) - Math.abs(a.total));
});
