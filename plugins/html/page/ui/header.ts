// The top of the page: what it is of, what narrowed it, and what was lost.

import type { Data } from "../data/types";
import { byId, element } from "./dom";

export function showHeader({ findings, inputs, filters, marks }: Data): void {
  for (const { text, matters } of findings) byId(matters ? "problems" : "remarks").append(element("li", {}, text));
  byId("all-remarks").hidden = findings.every((finding) => finding.matters);
  for (const input of inputs) {
    for (const [key, value] of [["input", input.name], ...input.facts]) {
      byId("facts").append(element("dt", {}, key), element("dd", {}, value));
    }
  }
  const isCut = inputs.some((input) => input.windows !== null || input.hidesThreads);
  const exception = marks.length > 0 ? ", but start-ups and frames are shown whole" : "";
  const hatching = isCut ? " What is hatched on the timeline was left out." : "";
  const rest = `. Every number is of what passed that${exception}.${hatching}`;
  byId("filters").hidden = filters === "";
  byId("filters").append("Written with ", element("code", {}, filters), rest);
}
