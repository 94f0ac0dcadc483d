// Where a thread was during a run or a wait, in a recording that has stacks for those.

import { type Profile, ROOT, WAITS } from "../data/profile";
import type { Recording } from "../data/recording";
import type { Span } from "../data/types";
import type { ThreadState } from "../trace/states";

function timeWithin({ stacks, samples }: Profile, stack: number, [from, to]: Span): number {
  let sum = 0;
  for (let at = stacks.first[stack]; at < stacks.first[stack + 1]; at++) {
    const end = samples.time[at] + samples.weight.values[at & samples.weight.mask];
    sum += Math.max(0, Math.min(end, to) - Math.max(samples.time[at], from));
  }
  return sum;
}

/** The functions of the stack that it had longest, innermost first. As in `waits`, the kernel's are left out. */
export function stackDuring(recording: Recording, thread: number, span: Span, state: ThreadState): string[] {
  const { events, functions, modules } = recording.data;
  if (!events.some((event) => event.hasWaits)) return [];
  const profile = recording.profile("tidy");
  const { stacks, nodes, frames } = profile;
  let longest = { node: ROOT, time: 0 };
  for (let stack = 0; stack < stacks.node.length; stack++) {
    if (stacks.thread[stack] !== thread || !events[stacks.event[stack]].hasWaits) continue;
    const time = Boolean(stacks.traits[stack] & WAITS) === (state !== "running") ? timeWithin(profile, stack, span) : 0;
    if (time > longest.time) longest = { node: stacks.node[stack], time };
  }
  const routines = [];
  for (let { node } = longest; node !== ROOT; node = nodes.parent[node])
    routines.push(functions[frames[nodes.frame[node]].routine]);
  const firstOfUser = routines.findIndex((routine) => modules[routine.module].kind !== "kernel");
  const names = routines.slice(Math.max(firstOfUser, 0)).map((routine) => routine.short ?? routine.name);
  // A wait that has no stack has a stand-in, which says only its state.
  return names.join() === `[${state}]` ? [] : names;
}
