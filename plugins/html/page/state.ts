// What the user has chosen to see. All of it is in the URL, by name, so that a link outlives the page it was made on.

import type { Span } from "./data/types";

export function defaultState() {
  return {
    /** The tab. Empty is the first. */
    view: "",
    /** For these three, empty is the page's choice. */
    event: "",
    input: "",
    thread: "",
    /** The selected stretch of time. */
    range: null as Span | null,
    withIdle: false,

    /** Regular expressions, as the command line's options of these names take. But each focus narrows the others. */
    focus: [] as string[],
    ignore: [] as string[],
    hide: [] as string[],
    hideModule: [] as string[],
    /** The functions whose callees are removed, and the one whose callers are. */
    collapse: [] as string[],
    root: "",
    collapseRecursion: false,
    /** Empty, `process`, `thread` or `module`. */
    group: "",
    invert: false,
    /** Whether a comparison counts what a function calls. */
    byTotal: false,
    /** The title of a column. */
    sort: "",

    /** The function whose callers, callees and source are shown, and the path of its module. */
    chosen: "",
    module: "",
    /** The names from the root to the chosen row of the call tree, and to the flame graph's widest box. */
    path: [] as string[],
    zoom: [] as string[],
    assembly: false,

    /** That of functions. */
    search: "",
    sliceSearch: "",
    threadSearch: "",
    logSearch: "",
    markSearch: "",
    eventSearch: "",

    /** The stretch that the timeline shows, the text that its tracks must have, and those that stay on top. */
    window: null as Span | null,
    filter: "",
    pin: [] as string[],
    /** What is chosen on the timeline. `trace/choice.ts` knows its form. */
    item: [] as string[],
  };
}

export type State = ReturnType<typeof defaultState>;
export type KeysOf<T> = { [Key in keyof State]: State[Key] extends T ? Key : never }[keyof State];

/** In seconds, as `--time` counts them from the start. */
export const timeToText = (time: number) => (time / 1e9).toFixed(9).replace(/\.?0+$/, "");
export const timeFromText = (text: string) => Math.round(Number(text) * 1e9);

function spanFromText(text: string): Span | null {
  const [from, to] = text.split("..").map(timeFromText);
  return Number.isSafeInteger(from) && Number.isSafeInteger(to) && from < to ? [from, to] : null;
}

export function toHash(state: State): string {
  const parts = new URLSearchParams();
  for (const [key, value] of Object.entries(state)) {
    if (!value) continue;
    if (key === "range" || key === "window") parts.set(key, (value as Span).map(timeToText).join(".."));
    else for (const one of [value].flat()) parts.append(key, String(one));
  }
  return `#${parts}`;
}

/** What is not understood is ignored. */
export function fromHash(hash: string): State {
  const parts = new URLSearchParams(hash.slice(1));
  const read = ([key, usual]: [string, unknown]) => {
    const text = parts.get(key) ?? "";
    if (usual === null) return [key, spanFromText(text)];
    if (Array.isArray(usual)) return [key, parts.getAll(key)];
    return [key, typeof usual === "boolean" ? text === "true" : text];
  };
  return Object.fromEntries(Object.entries(defaultState()).map(read));
}
