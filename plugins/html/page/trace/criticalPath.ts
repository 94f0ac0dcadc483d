// The chain of wakers that accounts for a thread's time, as `waits --critical-path` follows it.
//
// While a thread sleeps, its time belongs to the thread that will wake it, or that will answer its binder call.

import type { Recording } from "../data/recording";
import { type Item, labelOf, spanOf } from "../data/track";
import type { Span } from "../data/types";
import { memo } from "../memo";
import { reasonOf, stateOf, statesWithin, type ThreadState, wakerOf } from "./states";

/** How many threads a chain may have. */
const MAX_DEPTH = 32;

export interface Link {
  thread: number;
  /** Whether the one before it was in a binder call to it. */
  byBinder: boolean;
}

/** All steps of one thread in one state. */
export interface Cause {
  thread: number;
  state: ThreadState;
  reason: string | undefined;
  length: number;
  /** The longest step, its run or wait, and whom the path's own thread waited for then, and whom that did. */
  longest: Span;
  item: Item;
  chain: Link[];
}

class Walker {
  readonly causes = new Map<string, Cause>();

  constructor(private readonly recording: Recording) {}

  private add(chain: Link[], item: Item, from: number, to: number): void {
    if (from >= to) return;
    const { thread } = chain[chain.length - 1];
    const state = stateOf(item);
    const reason = reasonOf(this.recording, item);
    const key = `${thread} ${state} ${reason}`;
    let cause = this.causes.get(key);
    if (!cause) {
      cause = { thread, state, reason, length: 0, longest: [0, 0], item, chain: [] };
      this.causes.set(key, cause);
    }
    cause.length += to - from;
    if (to - from > cause.longest[1] - cause.longest[0]) {
      Object.assign(cause, { longest: [from, to], item, chain: chain.slice(1) });
    }
  }

  /** Whom an item's time belongs to, if not to its own thread. */
  private nextLink(item: Item, chain: Link[]): Link | undefined {
    const state = stateOf(item);
    if (state === "running" || state === "runnable" || chain.length >= MAX_DEPTH) return undefined;
    // Within a call, a thread may still wait for a page or a lock of the kernel's.
    const calls = state === "disk" ? undefined : this.recording.trackOf(chain[chain.length - 1].thread, "calls");
    const call = calls?.itemAt(spanOf(item)[0]);
    const thread = call ? labelOf(call) : wakerOf(item);
    if (thread === undefined || chain.some((link) => link.thread === thread)) return undefined;
    return { thread, byBinder: call !== undefined };
  }

  /** Adds the steps of the last thread of a chain. Where its state is unknown, they are of the wait that led to it. */
  walk(chain: Link[], within: Span, outer?: Item): void {
    let time = within[0];
    const fillGap = (until: number) => outer && this.add(chain.slice(0, -1), outer, time, until);
    for (const item of statesWithin(this.recording, chain[chain.length - 1].thread, within)) {
      const start = Math.max(spanOf(item)[0], time);
      const end = Math.min(spanOf(item)[1], within[1]);
      if (start >= end) continue;
      fillGap(start);
      time = end;
      const link = this.nextLink(item, chain);
      if (link) this.walk([...chain, link], [start, end], item);
      else this.add(chain, item, start, end);
    }
    fillGap(within[1]);
  }
}

/** The longest first. */
export const criticalPath = memo((recording: Recording, thread: number, span: Span): Cause[] => {
  const walker = new Walker(recording);
  walker.walk([{ thread, byBinder: false }], span);
  return [...walker.causes.values()].sort((a, b) => b.length - a.length);
});
