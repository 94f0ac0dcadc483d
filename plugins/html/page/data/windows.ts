// The stretches of time that passed the filters with which the page was written.

import { lowerBound } from "../sorted";
import type { Span } from "./types";

export class Windows {
  readonly starts: Float64Array;
  readonly ends: Float64Array;
  /** By window, the length of those before it. */
  private readonly earlier: Float64Array;

  /** From starts and ends by turns. */
  constructor(edges: readonly number[]) {
    this.starts = Float64Array.from(edges.filter((_, at) => at % 2 === 0));
    this.ends = Float64Array.from(edges.filter((_, at) => at % 2 === 1));
    this.earlier = new Float64Array(this.starts.length + 1);
    for (const [at, start] of this.starts.entries()) this.earlier[at + 1] = this.earlier[at] + this.ends[at] - start;
  }

  /** From the first to the last. */
  get bounds(): Span | undefined {
    return this.starts.length > 0 ? [this.starts[0], this.ends[this.ends.length - 1]] : undefined;
  }

  /** How much has passed before `time`. On this clock a slice is as long as the command line says. */
  passedBefore(time: number): number {
    const at = lowerBound(this.ends, time);
    return this.earlier[at] + (at < this.starts.length ? Math.max(0, time - this.starts[at]) : 0);
  }

  /** Whether a window of no length lies from one time to another, both included. */
  hasInstant(first: number, last: number): boolean {
    for (let at = lowerBound(this.starts, first); this.starts[at] <= last; at++) {
      if (this.starts[at] === this.ends[at]) return true;
    }
    return false;
  }

  /** The end of the window that holds a time. */
  endOf(time: number): number {
    return this.ends[lowerBound(this.ends, time)] ?? time;
  }
}
