// The chosen function's source or instructions, with the cost of each line.

import type { App } from "../app";
import type { Listing, SourceText } from "../data/types";
import { isSame } from "../memo";
import { type Cost, instructionCosts } from "../stacks/costs";
import type { View } from "../stacks/view";
import { byId } from "./dom";
import { SourceFolder } from "./sources";
import { Table } from "./table";

interface CodeLine {
  place: string;
  text: string;
  cost?: Cost;
  style?: string;
}

/** The source that there is, and then the lines with a cost whose text is lacking. */
function sourceLines(sources: SourceText[], costs: Map<string, Cost>): CodeLine[] {
  const lines: CodeLine[] = [];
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
  if (sources.length === 0 && [...costs.keys()].every((place) => place.endsWith(":0"))) return [];
  for (const [place, cost] of [...rest].sort((a, b) => b[1].total - a[1].total)) {
    lines.push({ place: "", text: place.endsWith(":0") ? "no line information" : place.replace(/^:/, "line "), cost });
  }
  return lines;
}

function assemblyLines(listing: Listing, costs: Cost[]): CodeLine[] {
  const lines: CodeLine[] = listing.problem ? [{ place: "", text: listing.problem, style: "bad" }] : [];
  for (const [at, [address, , text, origin]] of listing.instructions.entries()) {
    if (origin) lines.push({ place: "", text: origin, style: "soft" });
    lines.push({ place: address.slice(-7), text: `    ${text}`, cost: costs[at] });
  }
  return lines;
}

export class Code {
  private readonly table: Table<CodeLine>;
  private folder = new SourceFolder();
  /** What is shown. Text that comes late is not put under anything else. */
  private version: unknown[] = [];

  constructor(app: App) {
    this.table = new Table(app, "code", Infinity);
    byId("assembly").onchange = () => app.change({ assembly: byId("assembly").checked });
    byId("pick-source").onclick = () => byId("source-folder").click();
    byId("source-folder").onchange = () => {
      this.folder = new SourceFolder(byId("source-folder").files ?? []);
      app.render();
    };
  }

  /** The text from the reader's folder around the lines with a cost, for the files that the page does not hold. */
  private pickedSources(held: SourceText[], costs: Map<string, Cost>): Promise<SourceText[]> {
    const wanted = new Map<string, number[]>();
    for (const place of costs.keys()) {
      const colon = place.lastIndexOf(":");
      const file = place.slice(0, colon);
      const line = Number(place.slice(colon + 1));
      if (line > 0 && held.every((source) => source.file !== file))
        wanted.set(file, [...(wanted.get(file) ?? []), line]);
    }
    return Promise.all([...wanted].map(([file, lines]) => this.folder.excerpt(file, lines)));
  }

  async show(view: View, routine: number, costs: Map<string, Cost>): Promise<void> {
    const listing = view.profile.listings[routine];
    const isAssembly = view.state.assembly && listing !== undefined;
    const version = [costs, isAssembly, this.folder];
    if (isSame(version, this.version)) return;
    this.version = version;
    const title = listing ? "" : "Instructions are in a page that was made with --source DIR";
    Object.assign(byId("assembly"), { checked: isAssembly, disabled: !listing, title });
    byId("pick-source").hidden = [...costs.keys()].every((place) => place.endsWith(":0"));
    if (isAssembly) {
      const ofInstructions = instructionCosts(view.recording, view.selection, view.shape, routine, listing);
      return this.showLines(view, assemblyLines(listing, ofInstructions), ["Address", "Instruction"]);
    }
    const held = listing?.sources ?? [];
    this.showLines(view, sourceLines(held, costs), ["Line", "Source"]);
    if (!this.folder.isPicked) return;
    const picked = await this.pickedSources(held, costs);
    if (version === this.version) this.showLines(view, sourceLines([...held, ...picked], costs), ["Line", "Source"]);
  }

  private showLines(view: View, lines: CodeLine[], [placeTitle, textTitle]: [string, string]): void {
    const hottest = lines.reduce((most, { cost }) => Math.max(most, cost?.total ?? 0), 0);
    const share = (weight = 0) => (weight === 0 ? "" : view.share(weight));
    this.table.show({
      columns: [
        { title: "Self", style: "share", cell: ({ cost }) => share(cost?.own) },
        { title: "Total", style: "share", cell: ({ cost }) => share(cost?.total) },
        { title: placeTitle, style: "share soft extra", cell: ({ place }) => place },
        { title: textTitle, style: "code", cell: ({ text }) => text },
      ],
      items: lines,
      empty: "The recording has no source lines for it.",
      decorate: ({ cost, style = "" }, row) => {
        row.className = hottest > 0 && cost?.total === hottest ? "hottest" : style;
        if (cost && cost.total > 0) row.style.background = `hsl(14 90% 55% / ${0.08 + (0.4 * cost.total) / hottest})`;
      },
    });
    const row = this.table.place.querySelector<HTMLElement>(".hottest");
    if (row) this.table.reveal(row);
  }
}
