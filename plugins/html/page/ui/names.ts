// Names that do not fit. Those that differ at their ends lose their starts or their middles.

import { element } from "./dom";

/** A package or a namespace, and then a class with its method. */
const QUALIFIED = /^((?:[A-Za-z_$][\w$]*(?:\.|::))+)([A-Za-z_$][\w$]*(?:\.|::)[A-Za-z_$<~][^.]*)$/;
const KEPT_END = 12;
/** A shorter start could be narrower than the room that is kept for its ellipsis, and leave a gap. */
const SHORTEST_START = 4;

/** The first part is empty if the name has no package. */
export function splitName(name: string): [qualifier: string, rest: string] {
  const parts = QUALIFIED.exec(name);
  return parts ? [parts[1], parts[2]] : ["", name];
}

function shrinking(start: string, end: string): HTMLElement {
  const parts = start.length < SHORTEST_START ? ["", start + end] : [start, end];
  return element("span", { className: "shrinking" }, ...parts.map((part) => element("span", {}, part)));
}

export function functionName(name: string): HTMLElement {
  return shrinking(...splitName(name));
}

export function trackName(name: string): HTMLElement {
  const letters = [...name];
  return shrinking(letters.slice(0, -KEPT_END).join(""), letters.slice(-KEPT_END).join(""));
}
