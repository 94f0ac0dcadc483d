// The pieces that the details of the timeline are made of: facts, lists of times, and links.

import type { App } from "../app";
import { threadName } from "../data/recording";
import type { Item } from "../data/track";
import { duration } from "../format";
import { toHash } from "../state";
import { type Choice, itemName, toLink } from "../trace/choice";
import { STATES, type StateTimes } from "../trace/states";
import { type Content, element } from "./dom";

/** How many of the slices and of the functions around something are named. */
export const MAX_SLICES_NAMED = 3;
const MAX_FRAMES_NAMED = 6;

export type Fact = [name: string, ...value: Content[]];

export interface Entry {
  amount: string;
  text: Content[];
  /** Lines under it. */
  notes?: Content[][];
}

/** Plain text if the page lacks what it would lead to. */
export function link(app: App, text: string, choice: Choice | undefined): Content {
  if (!choice) return text;
  const item = toLink(app.recording, choice);
  const onclick = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    app.goTo(choice);
  };
  const made = element("a", { href: toHash({ ...app.state, item }), onclick }, text);
  made.dataset.key = item.join();
  return made;
}

export function itemLink(app: App, item: Item): Content {
  return link(app, itemName(app.recording, item), { item });
}

/** `choice` is something of that thread's, to go to in its place. */
export function threadLink(app: App, thread: number, choice?: Choice): Content {
  const isShown = app.recording.tracksOf(thread).length > 0;
  return link(app, threadName(app.recording.data.threads[thread]), choice ?? (isShown ? { thread } : undefined));
}

/** The same, and its process unless that has the same name. */
export function threadInProcess(app: App, thread: number, choice?: Choice): Content[] {
  const { pid, tid, name, process } = app.recording.data.threads[thread];
  const needsProcess = pid !== tid && process !== "" && process !== name;
  return [threadLink(app, thread, choice), needsProcess ? ` of ${process}` : ""];
}

export function joined(parts: Content[], joint: string): Content[] {
  return parts.flatMap((part, at) => (at === 0 ? [part] : [joint, part]));
}

/** Notes on where a thread was: in which slices and at which functions, innermost first. */
export function placeNotes(stack: string[], slices: Content[]): Content[][] {
  const note = (word: string, names: Content[], limit: number) =>
    names.length === 0 ? [] : [[word, ...joined(names.slice(0, limit), " < "), names.length > limit ? " < …" : ""]];
  return [...note("in ", slices, MAX_SLICES_NAMED), ...note("at ", stack, MAX_FRAMES_NAMED)];
}

/** `reason` is the kernel function in which it was blocked. */
export function stateText(state: string, reason: string | null | undefined): string {
  return reason ? `${state} in ${reason}` : state;
}

/** The longest state comes first. */
export function describeStates(times: StateTimes): string {
  const states = STATES.filter((state) => times[state] > 0).sort((a, b) => times[b] - times[a]);
  return states.map((state) => `${state} ${duration(times[state])}`).join(", ") || "not recorded";
}

export function factList(facts: Fact[]): HTMLElement {
  const rows = facts.flatMap(([name, ...value]) => [element("dt", {}, name), element("dd", {}, ...value)]);
  const list = element("dl");
  for (const row of rows) list.append(row);
  return list;
}

/** Nothing if there are no entries. */
export function section(title: string, entries: Entry[]): HTMLElement[] {
  if (entries.length === 0) return [];
  const note = (parts: Content[]) => {
    const made = element("div", { className: "soft" }, ...parts);
    made.title = made.textContent ?? "";
    return made;
  };
  const cells = entries.flatMap(({ amount, text, notes = [] }) => [
    element("div", {}, amount),
    element("div", {}, ...text, ...notes.map(note)),
  ]);
  return [element("section", {}, element("h3", {}, title), element("div", { className: "entries" }, ...cells))];
}
