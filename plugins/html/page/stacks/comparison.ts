// Two sides, compared as `diff` compares them: by each function's cost in one run, and by its share.

import type { Both, Difference, SideSum } from "../data/engine";
import type { Recording } from "../data/recording";
import type { Pair, Sides } from "../data/types";
import { amount, fixed, percent, withSign } from "../format";
import { memo } from "../memo";
import type { Label, Labels } from "./labels";
import type { Selection } from "./selection";
import type { Shown } from "./shape";
import { ownSums, totalSums } from "./sums";

export interface Change {
  label: Label;
  sums: Both<SideSum>;
}

/** The samples of one run, or those of a side that were part of none. */
interface Part {
  side: number;
  run: number | null;
  selection: Selection;
}

function emptySums(): Both<SideSum> {
  const empty = () => ({ samples: 0, period: 0, magnitude: 0, runs: [] });
  return [empty(), empty()];
}

/** The events to compare. One that both sides have is compared with itself. */
export function pairOf({ data }: Recording, event: number): Pair | undefined {
  const isShared = data.events[event]?.sides.every(Boolean);
  return isShared ? { events: [event, event], hasCosts: true, note: null } : data.comparison?.pair;
}

export class Comparison {
  readonly totals = emptySums();
  readonly hasCosts: boolean;
  readonly isExact: boolean;
  private readonly parts: Part[];
  private readonly unit: string;

  constructor(
    private readonly recording: Recording,
    readonly sides: Sides,
    readonly selection: Selection,
    pair: Omit<Pair, "note">,
  ) {
    const { events, threads } = recording.data;
    this.hasCosts = pair.hasCosts;
    this.isExact = pair.events.every((event) => events[event].isExact);
    this.unit = events[pair.events[0]].unit;
    const { positions, parts } = selection.split(threads.map(({ side, run }) => `${side} ${run}`));
    this.parts = parts.map(({ thread, low, high }) => ({
      side: threads[thread].side ?? 0,
      run: threads[thread].run,
      selection: selection.pick(positions.subarray(low, high)),
    }));
    for (const part of this.parts) {
      this.add(this.totals, part, part.selection.total("samples"), part.selection.total("weight"));
      this.totals[part.side].magnitude += part.selection.total("magnitude") / recording.data.scale;
    }
  }

  private add(sums: Both<SideSum>, { side, run }: Part, samples: number, weight: number): void {
    const sum = sums[side];
    const period = weight / this.recording.data.scale;
    sum.samples += samples;
    sum.period += period;
    if (run === null) return;
    if (sum.runs.length === 0) sum.runs = new Array(this.sides.runs[side]).fill(0);
    sum.runs[run] += period;
  }

  /** The largest first. */
  readonly changes = memo((shown: Shown, labels: Labels, byTotal: boolean): Change[] => {
    const all: (Change | undefined)[] = new Array(labels.all.length);
    const sum = byTotal ? totalSums : ownSums;
    for (const part of this.parts) {
      const { sums: weights, hits } = sum(part.selection, shown, labels, part.selection.running("weight"));
      const samples = sum(part.selection, shown, labels, part.selection.running("samples")).sums;
      for (let at = 0; at < hits.length; at++) {
        if (hits[at] === 0) continue;
        const change = (all[at] ??= { label: labels.all[at], sums: emptySums() });
        this.add(change.sums, part, samples[at], weights[at]);
      }
    }
    const size = ({ sums }: Change) => Math.abs(this.hasCosts ? this.growth(sums) : this.points(sums));
    return all.filter((change) => change !== undefined).sort((a, b) => size(b) - size(a));
  });

  /** In an average run. */
  cost(sums: Both<SideSum>, side: number): number {
    return sums[side].runs.reduce((sum, cost) => sum + cost, 0) / this.sides.runs[side];
  }

  share(sums: Both<SideSum>, side: number): number {
    return this.totals[side].magnitude === 0 ? 0 : (100 * sums[side].period) / this.totals[side].magnitude;
  }

  growth(sums: Both<SideSum>): number {
    return this.cost(sums, 1) - this.cost(sums, 0);
  }

  points(sums: Both<SideSum>): number {
    return this.share(sums, 1) - this.share(sums, 0);
  }

  /** It takes a while, and so is only for what is shown. */
  difference(sums: Both<SideSum>): Difference {
    return this.recording.engine.compare(sums, this.totals, sums === this.totals ? "whole" : "function", this.isExact);
  }

  /** By thread, what makes its weights comparable with the other side's: a run's cost, or else a share. */
  factors(): number[] {
    const ofSide = this.totals.map((total, side) => 1 / (this.hasCosts ? this.sides.runs[side] : total.magnitude || 1));
    return this.recording.data.threads.map(({ side }) => (side === null ? 0 : ofSide[side]));
  }

  /** By side, the share of the stacks that hold a match. */
  sharesMatched(matches: Int32Array): string[] {
    return this.totals.map((total, side) => {
      const own = this.parts.filter((part) => part.side === side);
      const matched = own.reduce((sum, part) => sum + part.selection.weightMatched(matches), 0);
      return percent(matched / this.recording.data.scale, total.magnitude);
    });
  }

  amount(cost: number): string {
    return amount(cost, this.unit);
  }

  /** The cost of a run, and how well it is known. */
  headline(): string {
    if (!this.hasCosts) return "";
    const { costs, noise } = this.difference(this.totals);
    const [before, after] = costs.map(({ mean }) => mean);
    const subject = this.sides.areCommands ? "A run" : "The total";
    const change = `${subject} went from ${this.amount(before)} to ${this.amount(after)} (${growthText(before, after)}).`;
    if (before === 0) return change;
    const share = `${fixed((100 * noise) / Math.abs(before), 1)}%`;
    const { runs } = this.sides;
    if (runs[0] > 1 || runs[1] > 1) return `${change} Noise is ${share}, from ${runs[0]} and ${runs[1]} runs.`;
    return `${change} ${this.isExact ? "Both are exact." : `Noise is ${share}, from sampling alone.`}`;
  }
}

export function growthText(before: number, after: number): string {
  if (before === 0) return after === 0 ? "+0.0%" : "new";
  return `${withSign(fixed((100 * (after - before)) / Math.abs(before), 1))}%`;
}

export const comparisonOf = memo(
  (recording: Recording, sides: Sides, selection: Selection, events: Both<number>, hasCosts: boolean) =>
    new Comparison(recording, sides, selection, { events, hasCosts }),
);
