// Why a start-up or a frame took its time. The exporter has it from the code of `android-metrics`, in that JSON's form.

import type { App } from "../app";
import { ownTime } from "../clock";
import { type Item, labelOf, spanOf } from "../data/track";
import type { Mark } from "../data/types";
import { duration, fixed } from "../format";
import type { Choice } from "../trace/choice";
import { criticalPath } from "../trace/criticalPath";
import { slicesAt } from "../trace/slices";
import { STATES, stateAt, type StateTimes, type ThreadState } from "../trace/states";
import { causeEntries, type WordedCause } from "./causes";
import { type Content, element } from "./dom";
import {
  describeStates,
  type Entry,
  joined,
  link,
  placeNotes,
  section,
  stateText,
  threadInProcess,
  threadLink,
} from "./entries";

const MAX_HOLDERS_NAMED = 3;

type States = Record<`${ThreadState}_ns`, number>;

interface Who {
  pid: number;
  tid: number;
  comm: string;
}

interface Place {
  stack: string[];
  slices: string[];
}

interface Timed {
  /** In the recording's own time. */
  start_ns: number;
  duration_ns: number;
}

interface Wait extends Who, Place, Timed {
  state: ThreadState;
  blocked_reason: string | null;
  waker: (Who & Place & States) | null;
  cpu: number | null;
  held_cpu: (Who & { running_ns: number })[];
}

interface Cause extends Who, Place {
  state: ThreadState;
  duration_ns: number;
  longest_step_ns: number;
  blocked_reason: string | null;
  chain: (Who & { by_binder: boolean })[];
}

interface Explained {
  thread: States | null;
  detail: {
    longest_slices: (Timed & { name: string })[];
    longest_waits: Wait[];
    critical_path: { duration_ns: number; causes: Cause[] } | null;
    hottest_functions: { name: string; percent: number }[];
  };
}

function timesOf(states: States): StateTimes {
  return Object.fromEntries(STATES.map((state) => [state, states[`${state}_ns`]])) as StateTimes;
}

class Explanation {
  constructor(
    private readonly app: App,
    private readonly mark: Mark,
  ) {}

  private threadOf({ pid, tid }: Who): number | undefined {
    const { threads } = this.app.recording.data;
    const found = threads.findIndex((one) => one.input === this.mark.input && one.tid === tid && one.pid === pid);
    return found >= 0 && tid !== 0 ? found : undefined;
  }

  private who(who: Who, choice?: Choice): Content[] {
    const thread = this.threadOf(who);
    if (thread === undefined) return [who.tid === 0 ? "idle" : `${who.comm} ${who.tid}`];
    return threadInProcess(this.app, thread, choice);
  }

  private startOf({ start_ns }: Timed): number {
    return Number(BigInt(start_ns) - BigInt(this.app.recording.data.inputs[this.mark.input].origin));
  }

  private stateAt(thread: number | undefined | null, time: number): Choice | undefined {
    const item = stateAt(this.app.recording, thread ?? -1, time);
    return item && { item };
  }

  slice(slice: Timed & { name: string }): Entry {
    const { recording } = this.app;
    const middle = this.startOf(slice) + slice.duration_ns / 2;
    const tracks = recording.tracksOf(this.mark.thread ?? -1).filter(({ kind }) => kind === "slices");
    const isIt = (item: Item) =>
      recording.texts.get(labelOf(item)) === slice.name && spanOf(item)[1] - spanOf(item)[0] >= slice.duration_ns;
    const around = tracks.flatMap((track) => slicesAt(track, middle));
    const item = around.find(isIt);
    return { amount: duration(slice.duration_ns), text: [link(this.app, slice.name, item && { item })] };
  }

  private wakerNotes(wait: Wait): Content[][] {
    const { waker } = wait;
    if (!waker) return [];
    const isSleep = wait.state !== "runnable";
    const woken = this.startOf(wait) + (isSleep ? wait.duration_ns : 0);
    const line = ["woken by ", ...this.who(waker, this.stateAt(this.threadOf(waker), woken))];
    return isSleep
      ? [[...line, `, which meanwhile was ${describeStates(timesOf(waker))}`], ...placeNotes(waker.stack, waker.slices)]
      : [line];
  }

  wait(wait: Wait): Entry {
    const start = this.startOf(wait);
    const choice = this.stateAt(this.mark.thread, start + wait.duration_ns / 2);
    const from = ownTime(this.app.recording.data.inputs[this.mark.input], start);
    const notes = [...placeNotes(wait.stack, wait.slices), ...this.wakerNotes(wait)];
    if (wait.state === "runnable" && wait.held_cpu.length > 0) {
      const holder = (one: Wait["held_cpu"][number]) =>
        element("span", {}, ...this.who(one), ` (${duration(one.running_ns)})`);
      notes.push([`CPU ${wait.cpu} ran `, ...joined(wait.held_cpu.slice(0, MAX_HOLDERS_NAMED).map(holder), ", ")]);
    }
    const text = [link(this.app, stateText(wait.state, wait.blocked_reason), choice), `, from ${from}`];
    return { amount: duration(wait.duration_ns), text, notes };
  }

  /** The run or wait in which a cause took longest. The JSON does not say when that was. */
  private longestStep(cause: Cause): Choice | undefined {
    const { thread, start, length } = this.mark;
    const causes = thread === null ? [] : criticalPath(this.app.recording, thread, [start, start + length]);
    const own = this.threadOf(cause);
    const same = causes.find((one) => one.thread === own && one.state === cause.state);
    return same && { item: same.item };
  }

  cause(cause: Cause): WordedCause {
    const chain = cause.chain.map((member) => {
      const thread = this.threadOf(member);
      return { name: thread === undefined ? member.comm : threadLink(this.app, thread), byBinder: member.by_binder };
    });
    const { duration_ns: length, longest_step_ns: longestStep, blocked_reason: reason, state, stack, slices } = cause;
    const who = this.who(cause, this.longestStep(cause));
    return { length, longestStep, who, state, reason, stack, slices, chain };
  }
}

/** The time of the mark's thread in each state, and the sections. None if the page does not hold them. */
export function explain(app: App, mark: Mark): { states: string; sections: HTMLElement[] } | undefined {
  if (mark.explanation === undefined) return undefined;
  const { thread, detail }: Explained = JSON.parse(app.recording.texts.get(mark.explanation));
  const explanation = new Explanation(app, mark);
  const path = detail.critical_path;
  const causes = causeEntries(path?.causes.map((cause) => explanation.cause(cause)) ?? [], path?.duration_ns ?? 0);
  const slices = detail.longest_slices.map((slice) => explanation.slice(slice));
  const waits = detail.longest_waits.map((wait) => explanation.wait(wait));
  const functions = detail.hottest_functions.map(({ name, percent }) => ({
    amount: `${fixed(percent, 1)}%`,
    text: [name],
  }));
  const lack = "unknown: the trace lacks the app's thread or its scheduling; record the category sched too";
  return {
    states: thread ? describeStates(timesOf(thread)) : lack,
    sections: [
      ...section("Critical path", causes),
      ...section("Longest slices", slices),
      ...section("Longest waits", waits),
      ...section("Hottest functions", functions),
    ],
  };
}
