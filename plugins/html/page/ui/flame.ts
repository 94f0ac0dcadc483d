// The flame graph, with its root at the top. Only the levels that are scrolled into view are painted.

import type { App } from "../app";
import { fixed, percent, withSign } from "../format";
import type { Box } from "../stacks/box";
import { type Comparison, growthText } from "../stacks/comparison";
import type { Tree } from "../stacks/tree";
import type { View } from "../stacks/view";
import { hashOf, Surface } from "./canvas";
import { byId, keyHandler, showTip } from "./dom";
import { choosing, moduleNames, moduleOf, showFunctionMenu } from "./functionActions";

const BOX_HEIGHT = 18;
/** How many levels beyond those in view are laid out, so that there is something to scroll to. */
const LEVELS_AHEAD = 200;
const WAIT_COLOUR = "hsl(232 75% 79%)";
const MATCH_COLOUR = "hsl(300 90% 78%)";
/** Hue and saturation by the kind of a function's module. */
const TONES: Record<string, [number, number]> = { kernel: [165, 45], jit: [90, 50], dex: [90, 50], native: [14, 88] };
/** It pales the callers of the zoomed box, whose widths say nothing. */
const CALLER_VEIL = "#fff8";
const NEGATIVE_COLOUR = "hsl(215 85% 72%)";
const GROUP_COLOUR = "hsl(220 10% 76%)";
/** A change of this many percent of the whole has the deepest colour. */
const DEEPEST_CHANGE = 10;

interface Placed {
  box: Box;
  x: number;
  width: number;
}

/** The two sides' costs in one run, or their shares, of any box. */
class Sides {
  private readonly totals;

  constructor(
    private readonly comparison: Comparison,
    tree: Tree,
    view: View,
  ) {
    const { threads, scale } = view.recording.data;
    this.totals = [0, 1].map((side) => {
      const factors = threads.map((thread) => {
        if (thread.side !== side) return 0;
        if (!comparison.hasCosts) return 100 / scale / comparison.totals[side].magnitude;
        return thread.run === null ? 0 : 1 / scale / comparison.sides.runs[side];
      });
      return tree.selection.scaled("weight", (stack) => factors[view.profile.stacks.thread[stack]]);
    });
  }

  private of(box: Box): number[] {
    // Running totals of fractions would make equal costs differ in their last digits.
    return this.totals.map((running) => Number(box.sum(running).toPrecision(10)));
  }

  colour(box: Box, root: Box): string {
    const [before, after] = this.of(box);
    const whole = Math.abs(this.of(root)[0]) || Math.abs(this.of(root)[1]);
    const change = Math.min(1, (100 * Math.abs(after - before)) / whole / DEEPEST_CHANGE) || 0;
    return `hsl(${after > before ? 4 : 215} ${change === 0 ? 0 : 85}% ${91 - 27 * Math.sqrt(change)}%)`;
  }

  describe(box: Box): string {
    const [before, after] = this.of(box);
    const { comparison } = this;
    if (!comparison.hasCosts) {
      return `${fixed(before, 2)}% before, ${fixed(after, 2)}% after (${withSign(fixed(after - before, 2))} points)`;
    }
    return `${comparison.amount(before)} before, ${comparison.amount(after)} after (${growthText(before, after)})`;
  }
}

export class Flame {
  private readonly canvas = byId<HTMLCanvasElement>("flame");
  private readonly frame = byId("flame-box");
  private view!: View;
  private tree!: Tree;
  private sides?: Sides;
  /** The boxes that are at least a pixel wide, by depth. The zoomed one and its callers have the full width. */
  private levels: Placed[][] = [];
  private zoomed?: Box;
  /** The path of the box that the keyboard is on. */
  private cursor: string[] = [];

  constructor(private readonly app: App) {
    this.frame.onscroll = () => this.paint();
    new ResizeObserver(() => this.paint()).observe(this.frame);
    this.listenToPointer();
    this.listenToKeys();
  }

  show(view: View): void {
    const tree = view.tree();
    if (tree !== this.tree) this.sides = view.comparison && new Sides(view.comparison, tree, view);
    this.view = view;
    this.tree = tree;
    const zoomed = tree.follow(view.state.zoom).at(-1) as Box;
    const hasMoved = zoomed.depth !== this.zoomed?.depth;
    this.zoomed = zoomed;
    this.paint();
    if (hasMoved) this.reveal(zoomed.depth);
  }

  private place(width: number, depth: number): Placed[][] {
    const levels = this.tree.follow(this.view.state.zoom).map((box) => [{ box, x: 0, width }]);
    const scale = width / levels[levels.length - 1][0].box.size;
    while (levels.length < depth) {
      const level = [];
      for (const caller of levels[levels.length - 1]) {
        let { x } = caller;
        for (const box of this.tree.callees(caller.box)) {
          if (!(box.size * scale >= 1)) break;
          level.push({ box, x, width: box.size * scale });
          x += box.size * scale;
        }
      }
      if (level.length === 0) break;
      levels.push(level);
    }
    return levels;
  }

  private colour(box: Box): string {
    const { label } = box;
    if (this.view.isMarked(label)) return MATCH_COLOUR;
    if (this.sides) return this.sides.colour(box, this.tree.root);
    if (this.view.event.isSigned && box.sum(this.tree.selection.running("weight")) < 0) return NEGATIVE_COLOUR;
    if (label.kind === "group") return GROUP_COLOUR;
    const [hue, saturation] = TONES[moduleOf(this.app, label.routines[0]).kind] ?? [24, 70];
    const shade = hashOf(label.name) % 24;
    return `hsl(${hue + shade} ${saturation}% ${66 + (shade % 9)}%)`;
  }

  private paintBox(surface: Surface, { box, x, width }: Placed, y: number): void {
    const inner = Math.max(width - 1, 0.7);
    const colour = this.colour(box);
    surface.fill(colour, x, y, inner, BOX_HEIGHT - 1);
    if (this.view.event.hasWaits && colour !== MATCH_COLOUR && !this.sides) {
      const waiting = (inner * box.sum(this.tree.selection.running("waiting"))) / box.size;
      surface.fill(WAIT_COLOUR, x + inner - waiting, y, waiting, BOX_HEIGHT - 1);
    }
    if (box.depth < (this.zoomed?.depth ?? 0)) surface.fill(CALLER_VEIL, x, y, inner, BOX_HEIGHT - 1);
    surface.write(surface.fitting(box.label.short, width - 5), x + 3, y + BOX_HEIGHT / 2, width - 5);
  }

  private paint(): void {
    const { scrollTop, clientHeight } = this.frame;
    if (!this.view || clientHeight === 0) return;
    const surface = new Surface(this.canvas, clientHeight);
    const first = Math.floor(scrollTop / BOX_HEIGHT);
    const last = Math.ceil((scrollTop + clientHeight) / BOX_HEIGHT);
    this.levels = this.place(surface.width, Math.max(last, this.zoomed?.depth ?? 0) + LEVELS_AHEAD);
    byId("flame-extent").style.height = `${this.levels.length * BOX_HEIGHT}px`;
    const top = (box: Box) => box.depth * BOX_HEIGHT - scrollTop;
    for (const placed of this.levels.slice(first, last).flat()) this.paintBox(surface, placed, top(placed.box));
    if (this.tree.root.size === 0) {
      surface.write("No samples in this selection.", 4, 2 * BOX_HEIGHT, surface.width, surface.colours.soft);
    }
    if (!this.canvas.matches(":focus-visible")) return;
    const { box, x, width } = this.atCursor();
    surface.outline(x, top(box), width - 1, BOX_HEIGHT - 1);
  }

  private reveal(depth: number): void {
    const offset = depth * BOX_HEIGHT - this.frame.scrollTop;
    const isInView = offset >= 0 && offset + 2 * BOX_HEIGHT <= this.frame.clientHeight;
    if (!isInView) this.frame.scrollTop = depth * BOX_HEIGHT - this.frame.clientHeight / 3;
  }

  private describe(box: Box): string {
    const { view, tree } = this;
    const weight = box.sum(tree.selection.running("weight"));
    const waiting = view.event.hasWaits ? box.sum(tree.selection.running("waiting")) : 0;
    let numbers = this.sides?.describe(box) ?? `${view.share(weight)}, ${view.amount(weight)}`;
    if (waiting > 0 && !this.sides) numbers += `, ${percent(waiting, weight)} of it waiting`;
    const modules = moduleNames(this.app, box.label, tree.routines(box));
    return `${numbers}: ${box.label.name}${modules && ` (${modules})`}`;
  }

  private zoom(box: Box): void {
    this.cursor = box.path();
    this.app.change({ ...choosing(this.app, box.label, this.tree.routines(box)), zoom: box.path(), path: box.path() });
  }

  private menu(box: Box, x: number, y: number): void {
    showFunctionMenu(this.app, box.label, x, y, this.tree.routines(box));
  }

  private listenToPointer(): void {
    const under = ({ offsetX, offsetY }: MouseEvent) => {
      const level = this.levels[Math.floor((offsetY + this.frame.scrollTop) / BOX_HEIGHT)];
      return level?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
    };
    this.canvas.onmousemove = (event) => {
      const box = under(event);
      if (box) byId("hover").textContent = this.describe(box);
      showTip(box && this.describe(box).replace(": ", "\n"), event);
    };
    this.canvas.onmouseleave = () => showTip();
    this.canvas.onclick = (event) => {
      const box = under(event);
      if (box) this.zoom(box);
    };
    this.canvas.oncontextmenu = (event) => {
      const box = under(event);
      event.preventDefault();
      if (box) this.menu(box, event.clientX, event.clientY);
    };
  }

  /** The box of the cursor, or its nearest caller that is shown. */
  private atCursor(): Placed {
    const placed = this.tree.follow(this.cursor).map((box) => this.levels[box.depth]?.find((one) => one.box === box));
    return placed.findLast((one) => one !== undefined) ?? this.levels[0][0];
  }

  private listenToKeys(): void {
    const move = (step: (from: Placed) => Placed | undefined) => () => {
      const { box } = step(this.atCursor()) ?? this.atCursor();
      this.cursor = box.path();
      byId("hover").textContent = this.describe(box);
      this.reveal(box.depth);
      this.paint();
    };
    const levelBy = (from: Placed, by: number) => this.levels[from.box.depth + by] ?? [];
    const beside = (by: number) => move((from) => levelBy(from, 0)[levelBy(from, 0).indexOf(from) + by]);
    this.canvas.onfocus = () => this.paint();
    this.canvas.onblur = () => this.paint();
    this.canvas.onkeydown = keyHandler({
      ArrowDown: move((from) => levelBy(from, 1).find(({ box }) => box.caller === from.box)),
      ArrowUp: move((from) => levelBy(from, -1).find(({ box }) => box === from.box.caller)),
      Home: move(() => this.levels[0][0]),
      ArrowLeft: beside(-1),
      ArrowRight: beside(1),
      Enter: () => this.zoom(this.atCursor().box),
      m: () => {
        const { box, x } = this.atCursor();
        const { left, top } = this.canvas.getBoundingClientRect();
        this.menu(box, left + x, top + (box.depth + 1) * BOX_HEIGHT - this.frame.scrollTop);
      },
    });
  }
}
