// A critical path as a list of its causes.

import type { App } from "../app";
import type { Span } from "../data/types";
import { duration, fixed } from "../format";
import { stackDuring } from "../stacks/waits";
import { type Cause, criticalPath } from "../trace/criticalPath";
import { slicesCovering } from "../trace/slices";
import { type Content, element } from "./dom";
import { type Entry, itemLink, joined, placeNotes, section, stateText, threadInProcess, threadLink } from "./entries";

const MAX_CAUSES = 8;

/** A cause in words, whether the page or the exporter has found it. */
export interface WordedCause {
  length: number;
  who: Content[];
  state: string;
  reason?: string | null;
  longestStep: number;
  /** Where that step was, innermost first. */
  stack: string[];
  slices: Content[];
  chain: { name: Content; byBinder: boolean }[];
}

function amountOf(length: number, whole: number): string {
  return `${duration(length)}  ${fixed((100 * length) / whole, 1).padStart(5, "\u2007")}%`;
}

function entryOf(cause: WordedCause, whole: number): Entry {
  const { length, longestStep, who, state, reason, stack, slices, chain } = cause;
  const members = chain.map(({ name, byBinder }) => element("span", {}, byBinder ? "a binder call to " : "", name));
  const notes = placeNotes(stack, slices);
  if (chain.length > 1 || chain.some(({ byBinder }) => byBinder)) notes.push(["by way of ", ...joined(members, " > ")]);
  const step = duration(longestStep);
  if (notes.length > 0 && step !== duration(length)) notes.unshift([`its longest step, of ${step}, was`]);
  return { amount: amountOf(length, whole), text: [...who, `: ${stateText(state, reason)}`], notes };
}

/** `whole` is the length of the path, with the causes that are not listed. */
export function causeEntries(causes: WordedCause[], whole: number): Entry[] {
  const rest = causes.reduce((left, cause) => left - cause.length, whole);
  const entries = causes.map((cause) => entryOf(cause, whole));
  return rest > 0 ? [...entries, { amount: amountOf(rest, whole), text: ["other causes"] }] : entries;
}

function inWords(app: App, { thread, state, reason, length, longest, item, chain }: Cause): WordedCause {
  return {
    length,
    longestStep: longest[1] - longest[0],
    state,
    reason,
    who: threadInProcess(app, thread, { item }),
    stack: stackDuring(app.recording, thread, longest, state),
    slices: slicesCovering(app.recording, thread, longest).map((slice) => itemLink(app, slice)),
    chain: chain.map((link) => ({ name: threadLink(app, link.thread), byBinder: link.byBinder })),
  };
}

/** That of some of a thread's time. */
export function pathSection(app: App, thread: number | undefined, span: Span): HTMLElement[] {
  if (thread === undefined) return [];
  const { inputs, threads } = app.recording.data;
  const causes = criticalPath(app.recording, thread, span);
  const whole = causes.reduce((sum, cause) => sum + cause.length, 0);
  const listed = causes.slice(0, MAX_CAUSES).map((cause) => inWords(app, cause));
  const isPartial = inputs[threads[thread].input].hidesThreads;
  return section(
    isPartial ? "Critical path, as far as the page's filters keep it" : "Critical path",
    causeEntries(listed, whole),
  );
}
