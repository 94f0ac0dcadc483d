// The chosen function: its callers and callees, and its source or instructions.

/** @import {TableRow} from "./dom.js" */
/** @import {Listing, SourceText} from "./profile.js" */
/** @import {View} from "./view.js" */
import { byInstruction, costsOf } from "./costs.js";
import { byId, showTable } from "./dom.js";
import { neighbours } from "./paths.js";
import { SourceFolder } from "./sources.js";
import { functionRow, numeric } from "./tables.js";

/** @typedef {{own: number, total: number}} Charged */
/** @typedef {{place: string, text: string, cost?: Charged, style?: string}} CodeLine */

let sourceFolder = new SourceFolder();
/** Counts the times that code was shown, so that text which comes late is not put under another function. */
let codeTurn = 0;

/** Lets the reader pick a folder of sources, and calls `render` when they have. */
export function connectSourceFolder(/** @type {() => void} */ render) {
  byId("pick-source").onclick = () => byId("source-folder").click();
  byId("source-folder").onchange = () => {
    sourceFolder = new SourceFolder(Array.from(byId("source-folder").files ?? []));
    render();
  };
}

/** The text from the reader's folder around the lines with a cost, for the files that the page does not hold. */
function pickedSources(/** @type {SourceText[]} */ held, /** @type {Map<string, Charged>} */ costs) {
  /** @type {Map<string, number[]>} */
  const wanted = new Map();
  for (const place of costs.keys()) {
    const colon = place.lastIndexOf(":");
    const file = place.slice(0, colon);
    const line = Number(place.slice(colon + 1));
    if (line > 0 && held.every((source) => source.file !== file)) wanted.set(file, [...(wanted.get(file) ?? []), line]);
  }
  return Promise.all([...wanted].map(([file, lines]) => sourceFolder.excerpt(file, lines)));
}

/** The source that there is, and then the lines with a cost whose text is lacking. */
function sourceLines(/** @type {SourceText[]} */ sources, /** @type {Map<string, Charged>} */ costs) {
  /** @type {CodeLine[]} */
  const lines = [];
  const rest = new Map(costs);
  for (const { file, from, note, lines: texts } of sources) {
    const heading = from ? `${file}, from your ${from}` : file;
    lines.push({ place: "", text: note ? `${heading}: ${note}` : heading, style: note ? "bad" : "soft" });
    for (const [index, [number, text]] of texts.entries()) {
      if (index > 0 && texts[index - 1][0] !== number - 1) lines.push({ place: "", text: "…", style: "soft" });
      lines.push({ place: String(number), text, cost: costs.get(`${file}:${number}`) });
      rest.delete(`${file}:${number}`);
    }
  }
  for (const [place, cost] of [...rest].sort((a, b) => b[1].total - a[1].total)) {
    lines.push({ place: "", text: place.endsWith(":0") ? "no line information" : place, cost });
  }
  return lines;
}

function assemblyLines(/** @type {Listing} */ listing, /** @type {ReturnType<typeof costsOf>} */ { addresses }) {
  const costs = byInstruction(listing.instructions.map(([address]) => parseInt(address.slice(-8), 16)), addresses);
  /** @type {CodeLine[]} */
  const lines = listing.problem ? [{ place: "", text: listing.problem, style: "bad" }] : [];
  for (const [at, [address, text, origin]] of listing.instructions.entries()) {
    if (origin) lines.push({ place: "", text: origin, style: "soft" });
    lines.push({ place: address.slice(-7), text: `    ${text}`, cost: costs[at] });
  }
  return lines;
}

async function showCode(/** @type {View} */ view) {
  const { profile, state } = view;
  const listing = profile.listings[state.chosen];
  const costs = costsOf(profile, view.weights, state.chosen);
  const isAssembly = state.assembly && listing !== undefined;
  const turn = ++codeTurn;
  const held = listing?.sources ?? [];
  Object.assign(byId("assembly"), { checked: isAssembly, disabled: !listing, title: listing ? "" : "Instructions are in a page that was made with --source DIR" });
  showCodeLines(view, isAssembly ? assemblyLines(listing, costs) : sourceLines(held, costs.lines), isAssembly);
  if (isAssembly || !sourceFolder.isPicked) return;
  const picked = await pickedSources(held, costs.lines);
  if (turn === codeTurn) showCodeLines(view, sourceLines([...held, ...picked], costs.lines), false);
}

function showCodeLines(/** @type {View} */ view, /** @type {CodeLine[]} */ lines, /** @type {boolean} */ isAssembly) {
  const hottest = lines.reduce((most, { cost }) => Math.max(most, cost?.total ?? 0), 0);
  const share = (weight = 0) => (weight > 0 ? view.share(weight) : "");
  /** @returns {TableRow} */
  const describe = (/** @type {CodeLine} */ { place, text, cost, style }) => ({
    cells: [share(cost?.own), share(cost?.total), place, text],
    style: cost?.total === hottest ? "hottest" : style,
    heat: (cost?.total ?? 0) / hottest,
  });
  const columns = [...numeric("Self", "Total", isAssembly ? "Address" : "Line"), { title: isAssembly ? "Instruction" : "Source", style: "code" }];
  const place = byId("code");
  showTable(place, columns, lines, describe, Infinity);
  place.scrollTop = /** @type {HTMLElement | null} */ (place.querySelector(".hottest"))?.offsetTop ?? 0;
  place.scrollTop -= place.scrollTop + place.clientHeight < place.scrollHeight ? place.clientHeight / 2 : 0;
}

export function showDetails(/** @type {View} */ view, /** @type {boolean} */ isWanted) {
  const routine = view.profile.functions[view.state.chosen];
  byId("details").hidden = !isWanted || !routine || routine.kind === "group";
  if (byId("details").hidden) return;
  byId("chosen").textContent = routine.name;
  for (const [id, title, side] of /** @type {const} */ ([["callers", "Called by", -1], ["callees", "Calls", 1]])) {
    const calls = neighbours(view.paths, view.weights, view.state.chosen, side);
    showTable(byId(id), [...numeric("Share"), { title }], calls, ([key, weight]) => {
      const row = functionRow(view, key, [view.share(weight)]);
      return { ...row, cells: row.cells.slice(0, 2) };
    });
  }
  showCode(view);
}
