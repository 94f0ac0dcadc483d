// The call tree. Rows are open at first where they hold a tenth of the weight, or lead to a match or to the chosen row.

import type { App } from "../app";
import { ROOT } from "../data/profile";
import { isSame } from "../memo";
import type { Box } from "../stacks/box";
import type { Running } from "../stacks/selection";
import type { Tree } from "../stacks/tree";
import type { View } from "../stacks/view";
import { element } from "./dom";
import { choosing, moduleNames, showFunctionMenu } from "./functionActions";
import { waitColumns } from "./functionTables";
import { functionName } from "./names";
import { type Column, Table } from "./table";

const OPEN_SHARE = 0.1;
/** The indentation starts again after this many levels, and a number says so. */
const MAX_INDENT = 24;
/** How many rows are laid out to reach the chosen one or the first match. */
const MAX_ROWS_SEARCHED = 20_000;

/** Which rows a search keeps, and which of those have a match under them. */
class Search {
  private matched?: Running;

  constructor(
    private readonly tree: Tree,
    /** By stack, and by function. */
    private readonly matches: Int32Array,
    private readonly flags: boolean[],
  ) {}

  private someStack(box: Box, test: (match: number, node: number) => boolean): boolean {
    const { stacks } = this.tree.selection;
    return box.visitParts((node, low, high) => {
      for (let at = low; at < high; at++) if (test(this.matches[stacks[at]], node)) return true;
      return false;
    });
  }

  /** Those that lead to most of the matches come first. */
  byMatches(boxes: Box[]): Box[] {
    const { selection } = this.tree;
    this.matched ??= selection.scaled("magnitude", (stack) => Number(this.matches[stack] !== ROOT));
    const weights = new Map(boxes.map((box) => [box, box.sum(this.matched as Running)]));
    return boxes.toSorted((a, b) => (weights.get(b) ?? 0) - (weights.get(a) ?? 0));
  }

  keeps(box: Box): boolean {
    return this.someStack(box, (match) => match !== ROOT);
  }

  private hasMatchAbove(node: number): boolean {
    const { frames, nodes } = this.tree.selection.profile;
    let caller = nodes.parent[node];
    while (caller !== ROOT && !this.flags[frames[nodes.frame[caller]].routine]) caller = nodes.parent[caller];
    return caller !== ROOT;
  }

  leadsOn(box: Box): boolean {
    if (box.depth < this.tree.firstDepth) return true;
    if (!this.tree.isInverted) return this.someStack(box, (match, node) => match > node);
    return this.someStack(box, (match, node) => match !== ROOT && (match < node || this.hasMatchAbove(node)));
  }
}

export class CallTree {
  private readonly table: Table<Box>;
  /** The rows that the user has opened or closed, by their paths, since the search or the chosen row last changed. */
  private readonly unfolded = new Map<string, boolean>();
  private readonly ids = new WeakMap<Box, string>();
  private readonly shortIds = new Map<string, string>();
  private lastWish: unknown[] = [];

  constructor(private readonly app: App) {
    this.table = new Table(app, "tree");
  }

  /** It stands for the box's path, and stays short at any depth. */
  private idOf(box: Box): string {
    let id = this.ids.get(box);
    if (id === undefined) {
      const path = `${box.caller ? this.idOf(box.caller) : this.app.state.invert} ${box.label.id}`;
      id = this.shortIds.get(path) ?? String(this.shortIds.size);
      this.shortIds.set(path, id);
      this.ids.set(box, id);
    }
    return id;
  }

  /** A new search or a new link must not end at a row that was closed before. */
  private forgetClosedRows(view: View, toChosen: Box[]): void {
    if (view.state.search !== this.lastWish[0]) this.unfolded.clear();
    const wish = [view.state.search, view.state.path];
    if (!isSame(wish, this.lastWish)) for (const box of toChosen.slice(0, -1)) this.unfolded.set(this.idOf(box), true);
    this.lastWish = wish;
  }

  /** The first rows: as many as the table has room for and one more, and at least some beyond the `wanted` one. */
  private visibleRows(
    tree: Tree,
    search: Search | undefined,
    isOpen: (box: Box) => boolean,
    isWanted?: (box: Box) => boolean,
  ): Box[] {
    const rows = [];
    const inOrder = (box: Box) => (search ? search.byMatches(tree.callees(box)) : tree.callees(box)).toReversed();
    const pending = inOrder(tree.root);
    let count = isWanted ? MAX_ROWS_SEARCHED : this.table.limit;
    for (let box = pending.pop(); box && rows.length <= count; box = pending.pop()) {
      const isUnderOpened = box.caller !== undefined && this.unfolded.get(this.idOf(box.caller));
      if (search && !isUnderOpened && !search.keeps(box)) continue;
      rows.push(box);
      if (count === MAX_ROWS_SEARCHED && isWanted?.(box)) count = rows.length + this.table.limit;
      if (isOpen(box)) for (const callee of inOrder(box)) pending.push(callee);
    }
    return rows;
  }

  private columns(view: View, tree: Tree, isOpen: (box: Box) => boolean): Column<Box>[] {
    const weight = tree.selection.running("weight");
    const total = (box: Box) => box.sum(weight);
    const name = (box: Box) => {
      const arrow = element("span", { className: "arrow" });
      const indent = (box.depth - 1) % MAX_INDENT;
      const wrapped = box.depth - 1 - indent;
      arrow.style.setProperty("--indent", String(indent));
      if (tree.callees(box).length > 0) {
        arrow.textContent = isOpen(box) ? "▾" : "▸";
        arrow.dataset.opens = String(!isOpen(box));
      }
      const levels =
        wrapped > 0 ? [element("span", { className: "soft", title: "Levels not indented" }, `+${wrapped}`)] : [];
      return element("span", { className: "branch" }, ...levels, arrow, functionName(box.label.short));
    };
    const own = (box: Box) => (tree.own(box, weight) === 0 ? "" : view.share(tree.own(box, weight)));
    return [
      {
        title: "Total",
        style: "share",
        cell: (box) => view.share(total(box)),
        bar: (box) => box.size / tree.root.size,
      },
      { title: "Self", style: "share", cell: own },
      { title: "Cost", style: "number extra", cell: (box) => view.amount(total(box)) },
      ...waitColumns(view, total, (box) => box.sum(tree.selection.running("waiting"))),
      { title: "Function", cell: name },
      { title: "Module", style: "owner extra", cell: (box) => moduleNames(this.app, box.label, tree.routines(box)) },
    ];
  }

  show(view: View): void {
    const { app } = this;
    const tree = view.tree();
    const matches = view.matchedNodes();
    const search =
      matches && !view.matchedModules().includes(true)
        ? new Search(tree, matches, view.matches?.flags ?? [])
        : undefined;
    const toChosen = tree.follow(view.state.path);
    const last = toChosen[toChosen.length - 1];
    const chosen =
      last.caller && [last.label.id, last.label.name].includes(view.state.path.at(-1) ?? "") ? last : undefined;
    this.forgetClosedRows(view, toChosen);
    const isOpen = (box: Box) =>
      this.unfolded.get(this.idOf(box)) ?? (search ? search.leadsOn(box) : box.size >= tree.root.size * OPEN_SHARE);
    const isChosenShown = chosen && toChosen.slice(1, -1).every(isOpen) && (!search || search.keeps(chosen));
    const isWanted = isChosenShown ? (box: Box) => box === chosen : search && ((box: Box) => view.isMarked(box.label));
    const items = this.visibleRows(tree, search, isOpen, isWanted);
    this.table.show({
      columns: this.columns(view, tree, isOpen),
      items,
      search: view.state.search,
      fetchMore: () => this.show(view),
      empty: search ? "No function of this selection matches the search." : undefined,
      key: (box) => this.idOf(box),
      tooltip: (box) => box.label.name,
      decorate: (box, row) => {
        row.ariaLevel = String(box.depth);
        row.classList.toggle("marked", view.isMarked(box.label));
      },
      isWanted,
      isChosen: (box) => box === chosen,
      choose: (box) => app.change({ ...choosing(app, box.label, tree.routines(box)), path: box.path() }),
      menu: (box, x, y) => showFunctionMenu(app, box.label, x, y, tree.routines(box)),
      unfold: (box, open) => {
        this.unfolded.set(this.idOf(box), open);
        app.render();
      },
    });
  }
}
