// The call tree. Rows are open at first where they hold a tenth of the weight, or lead to a match or to the chosen row.

import type { App } from "../app";
import { ROOT } from "../data/profile";
import { isSame } from "../memo";
import type { Box } from "../stacks/box";
import type { Tree } from "../stacks/tree";
import type { View } from "../stacks/view";
import { element } from "./dom";
import { choosing, moduleNames, showFunctionMenu } from "./functionActions";
import { waitColumns } from "./functionTables";
import { type Column, Table } from "./table";

const OPEN_SHARE = 0.1;

/** Which rows a search keeps, and which of those have a match under them. */
class Search {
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

  /** The first rows, as many as the table has room for and one more, and at least up to the chosen one. */
  private visibleRows(tree: Tree, search: Search | undefined, isOpen: (box: Box) => boolean, chosen?: Box): Box[] {
    const rows = [];
    const pending = tree.callees(tree.root).toReversed();
    const isBeforeChosen = () => chosen !== undefined && rows.length < 10 * this.table.limit;
    for (let box = pending.pop(); box && (rows.length <= this.table.limit || isBeforeChosen()); box = pending.pop()) {
      const isUnderOpened = box.caller !== undefined && this.unfolded.get(this.idOf(box.caller));
      if (search && !isUnderOpened && !search.keeps(box)) continue;
      rows.push(box);
      if (box === chosen) chosen = undefined;
      if (isOpen(box)) for (const callee of tree.callees(box).toReversed()) pending.push(callee);
    }
    return rows;
  }

  private columns(view: View, tree: Tree, isOpen: (box: Box) => boolean): Column<Box>[] {
    const weight = tree.selection.running("weight");
    const total = (box: Box) => box.sum(weight);
    const name = (box: Box) => {
      const arrow = element("span", { className: "arrow" });
      arrow.style.setProperty("--depth", String(box.depth - 1));
      if (tree.callees(box).length > 0) {
        arrow.textContent = isOpen(box) ? "▾" : "▸";
        arrow.dataset.opens = String(!isOpen(box));
      }
      return element("span", {}, arrow, box.label.short);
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
    const search = matches && new Search(tree, matches, view.matches?.flags ?? []);
    const toChosen = tree.follow(view.state.path);
    const chosen = toChosen.length > view.state.path.length && toChosen.length > 1 ? toChosen.at(-1) : undefined;
    this.forgetClosedRows(view, toChosen);
    const isOpen = (box: Box) =>
      this.unfolded.get(this.idOf(box)) ?? (search ? search.leadsOn(box) : box.size >= tree.root.size * OPEN_SHARE);
    const items = this.visibleRows(tree, search, isOpen, chosen);
    this.table.show({
      columns: this.columns(view, tree, isOpen),
      items,
      version: [matches],
      fetchMore: () => this.show(view),
      empty: search ? "No function of this selection matches the search." : undefined,
      key: (box) => this.idOf(box),
      tooltip: (box) => box.label.name,
      decorate: (box, row) => row.classList.toggle("marked", view.isMarked(box.label)),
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
