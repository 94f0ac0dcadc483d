// What is chosen on the timeline, what it is called, and how a link names it.

import { ownTime } from "../clock";
import { type Recording, threadName } from "../data/recording";
import { extraOf, type Item, labelOf, spanOf } from "../data/track";
import type { Mark, Span } from "../data/types";
import { capitalized, duration, roughValue } from "../format";
import { lowerBound } from "../sorted";
import { timeFromText, timeToText } from "../state";
import { endWithoutWaker, stateAt, stateOf, wakerOf, wakeTime } from "./states";

export type Choice = { item: Item } | { mark: Mark } | { thread: number };

const THREAD = "thread";

/** What closes the details. With an empty link, those of the first start-up or frame would open. */
export function noLink({ data }: Recording): string[] {
  return data.marks.length > 0 ? ["none"] : [];
}

export function toLink(recording: Recording, choice: Choice): string[] {
  if ("thread" in choice) return [THREAD, recording.threadIds[choice.thread]];
  if ("mark" in choice) return [choice.mark.kind, timeToText(choice.mark.start), choice.mark.process];
  const { track, depth, at } = choice.item;
  const row = track.row(depth);
  // Items of one moment are told apart by their order.
  const order = at - lowerBound(row.start, row.start[at]);
  return [track.id, timeToText(row.start[at]), order > 0 ? `${depth}.${order}` : String(depth)];
}

/** None if the page lacks it. */
export function fromLink(recording: Recording, [name, ...rest]: string[]): Choice | undefined {
  if (rest.length === 0) return undefined;
  if (name === THREAD) {
    const thread = recording.threadIds.indexOf(rest[0]);
    return thread < 0 ? undefined : { thread };
  }
  const time = timeFromText(rest[0]);
  const mark = recording.data.marks.find((one) => one.kind === name && one.start === time && one.process === rest[1]);
  if (mark) return { mark };
  const track = recording.tracks.find(({ id }) => id === name);
  const [depth, order = 0] = (rest[1] ?? "").split(".").map(Number);
  if (!track || !(depth >= 0 && depth < track.depth)) return undefined;
  const at = lowerBound(track.row(depth).start, time) + order;
  return track.row(depth).start[at] === time ? { item: { track, depth, at } } : undefined;
}

/** A thread has none. */
export function spanOfChoice(choice: Choice): Span | undefined {
  if ("mark" in choice) return [choice.mark.start, choice.mark.start + choice.mark.length];
  return "item" in choice ? spanOf(choice.item) : undefined;
}

export function threadOfChoice(choice: Choice): number | undefined {
  if ("thread" in choice) return choice.thread;
  if ("mark" in choice) return choice.mark.thread ?? undefined;
  return choice.item.track.kind === "cpu" ? labelOf(choice.item) : choice.item.track.thread;
}

export function markName(mark: Mark): string {
  return mark.kind === "Start-up" ? `Start-up of ${mark.name}` : `Missed frame of ${mark.process}`;
}

export function itemName({ data, texts }: Recording, item: Item): string {
  const label = labelOf(item);
  switch (item.track.kind) {
    case "cpu":
      return threadName(data.threads[label]);
    case "runs":
      return label > 0 ? `Running on CPU ${label - 1}` : "Running";
    case "waits":
      return capitalized(stateOf(item));
    case "counter":
      return roughValue(label, item.track.unit);
    case "log":
      return `${String.fromCharCode(extraOf(item))} ${texts.get(label)}`;
    default:
      return texts.get(label);
  }
}

/** In one line. */
export function describeChoice(recording: Recording, choice: Choice): string {
  const { inputs, threads } = recording.data;
  if ("thread" in choice) return `${threadName(threads[choice.thread])} of ${threads[choice.thread].process}`;
  if ("mark" in choice) return `${markName(choice.mark)}: ${choice.mark.why}, ${duration(choice.mark.length)}`;
  const { item } = choice;
  const [start, end] = spanOf(item);
  const parts = [itemName(recording, item)];
  if (end > start) parts.push(duration(end - start));
  parts.push(`at ${ownTime(inputs[item.track.input], start)}`);
  if (item.track.kind === "waits") {
    const waker = wakerOf(item);
    parts.push(`woken by ${waker === undefined ? endWithoutWaker(recording, item) : threadName(threads[waker])}`);
  }
  return parts.join(", ");
}

/** What a wait's waker was doing as it woke it, or else that thread. None if no thread did. */
export function wakerChoice(recording: Recording, wait: Item): Choice | undefined {
  const thread = wakerOf(wait);
  if (thread === undefined || recording.tracksOf(thread).length === 0) return undefined;
  // The wake-up may be the last thing in its run.
  const runs = recording.trackOf(thread, "runs");
  const item =
    runs?.itemAt(wakeTime(wait)) ?? runs?.itemAt(wakeTime(wait) - 1) ?? stateAt(recording, thread, wakeTime(wait));
  return item ? { item } : { thread };
}
