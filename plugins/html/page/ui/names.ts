// Names that do not fit. Those that differ at their ends lose their starts or their middles.

import { element } from "./dom";

/** A package or a namespace, and then a class with its method. */
const QUALIFIED = /^((?:[A-Za-z_$][\w$]*(?:\.|::))+)([A-Za-z_$][\w$]*(?:\.|::)[A-Za-z_$<~][^.]*)$/;
const KEPT_END = 12;

/** The first part is empty if the name has no package. */
export function splitName(name: string): [qualifier: string, rest: string] {
  const parts = QUALIFIED.exec(name);
  return parts ? [parts[1], parts[2]] : ["", name];
}

function shrinking(start: string, end: string): HTMLElement {
  return element("span", { className: "shrinking" }, element("span", {}, start), element("span", {}, end));
}

export function functionName(name: string): HTMLElement {
  return shrinking(...splitName(name));
}

export function trackName(name: string): HTMLElement {
  const letters = [...name];
  return shrinking(letters.slice(0, -KEPT_END).join(""), letters.slice(-KEPT_END).join(""));
}
