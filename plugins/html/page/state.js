// What the user has chosen to see. All of it is in the URL.

export function defaultState() {
  return {
    /** The tab. Empty is the first. */
    view: "",
    /** An index into the events. -1 is the page's choice. */
    event: -1,
    /** An index into the threads, or -1 for all. */
    thread: -1,
    /** An index into the inputs, or -1 for all. */
    input: -1,
    /** The function whose callers, callees and source are shown, or -1. */
    chosen: -1,
    /** Empty, `process`, `thread` or `module`. */
    group: "",
    search: "",
    sort: "own",
    invert: false,
    foldRecursion: false,
    withIdle: false,
    assembly: false,
    /** @type {number[]} The selected stretch of time, or nothing. */
    range: [],
    /** @type {number[]} The stretch that the timeline shows, or nothing for all. */
    window: [],
    /** @type {number[]} The functions from the flame graph's root to its widest box. */
    zoom: [],
    /** @type {number[]} */
    focus: [],
    /** @type {number[]} */
    hide: [],
    /** @type {number[]} */
    collapse: [],
  };
}

/** @typedef {ReturnType<typeof defaultState>} State */
/** @typedef {(change: Partial<State>, replace?: boolean) => void} Change With `replace`, Back skips it. */

export function toHash(/** @type {State} */ state) {
  const [defaults, parts] = [new Map(Object.entries(defaultState())), new URLSearchParams()];
  for (const [key, value] of Object.entries(state)) {
    if (String(value) !== String(defaults.get(key))) parts.set(key, Array.isArray(value) ? value.join("_") : String(value));
  }
  return `#${parts}`;
}

/** Values that are not of their key's type are ignored. */
export function fromHash(/** @type {string} */ hash) {
  /** @type {Record<string, unknown>} */
  const state = defaultState();
  for (const [key, text] of new URLSearchParams(hash.slice(1))) {
    const numbers = text.split("_").map(Number);
    const areWhole = text !== "" && numbers.every(Number.isInteger);
    if (Array.isArray(state[key]) && areWhole) state[key] = numbers;
    else if (typeof state[key] === "number" && areWhole) state[key] = numbers[0];
    else if (typeof state[key] === "boolean") state[key] = text === "true";
    else if (typeof state[key] === "string") state[key] = text;
  }
  for (const key of ["range", "window"]) {
    const ends = /** @type {number[]} */ (state[key]);
    if (ends.length !== 2 || ends[0] >= ends[1]) state[key] = [];
  }
  return /** @type {State} */ (state);
}
