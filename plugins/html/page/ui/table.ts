// Tables, a page of rows at a time. One whose items have not changed keeps its rows and how many of them it shows.

import type { App } from "../app";
import { count } from "../format";
import { isSame } from "../memo";
import { button, byId, type Content, element, keyHandler } from "./dom";
import { keepingFocus } from "./focus";

const PAGE_OF_ROWS = 60;
const MORE_ROWS = 200;

export interface Column<T> {
  title: string;
  /** Classes of `style/tables.css`. */
  style?: string;
  cell(item: T): Content;
  /** From 0 to 1, the length of a bar behind the cell. */
  bar?(item: T): number;
  /** Numbers sort downwards, and names upwards. */
  order?(item: T): number | string;
}

export interface Rows<T> {
  columns: Column<T>[];
  items: T[];
  /** Once it changes, the chosen row comes into view again. */
  search?: string;
  /** Set if `items` are only the first. It is called once the table has room for more. */
  fetchMore?(): void;
  empty?: string;
  /** By which a row gets the keyboard's focus back. Only rows that have one can be chosen. */
  key?(item: T): string;
  tooltip?(item: T): string;
  decorate?(item: T, row: HTMLTableRowElement): void;
  isChosen?(item: T): boolean;
  /** The first such row comes into view, unless one is chosen. */
  isWanted?(item: T): boolean;
  choose?(item: T): void;
  menu?(item: T, x: number, y: number): void;
  unfold?(item: T, isOpen: boolean): void;
}

function sorted<T>(items: T[], order: (item: T) => number | string): T[] {
  const keyed = items.map((item) => ({ item, key: order(item) }));
  const { compare } = new Intl.Collator("en", { numeric: true });
  keyed.sort((a, b) => (typeof a.key === "number" ? Number(b.key) - a.key : compare(a.key, String(b.key))));
  return keyed.map(({ item }) => item);
}

export class Table<T> {
  readonly place: HTMLElement;
  /** The rows that are shown: `limit` of them, from `first` on. */
  limit: number;
  private first = 0;
  private rows?: Rows<T>;
  private items: T[] = [];
  private body = element("tbody");
  private footer: HTMLElement = element("p");
  private chosen?: HTMLTableRowElement;
  /** The key of the row that last came into view by itself. */
  private revealed?: string;
  private search?: string;
  private version: unknown[] = [];

  constructor(
    private readonly app: App,
    id: string,
    limit = PAGE_OF_ROWS,
  ) {
    this.place = byId(id);
    this.limit = limit;
    this.listen();
  }

  show(rows: Rows<T>): void {
    this.rows = rows;
    const titles = rows.columns.map((column) => column.title);
    const version = [rows.items, titles, this.sortingColumn()?.title, rows.search, rows.empty];
    if (rows.search !== this.search) this.revealed = undefined;
    this.search = rows.search;
    if (!isSame(version, this.version)) this.build();
    this.version = version;
    this.markChosen();
  }

  private sortingColumn(): Column<T> | undefined {
    return this.rows?.columns.find((column) => column.order && column.title === this.app.state.sort);
  }

  private heading(column: Column<T>): HTMLElement {
    const { title, style = "" } = column;
    const isSorting = column === this.sortingColumn();
    const label = column.order ? button(title, () => this.app.change({ sort: isSorting ? "" : title })) : title;
    return element("th", { className: style, ariaSort: isSorting ? "other" : null }, label);
  }

  private build(): void {
    const { items } = this.rows as Rows<T>;
    const order = this.sortingColumn()?.order;
    this.items = order ? sorted(items, order) : items;
    // Other items start from the top again, unless they still hold the row that the table went to.
    if (this.positionToReveal() < this.first) this.first = 0;
    this.layOut();
  }

  private layOut(): void {
    const { columns } = this.rows as Rows<T>;
    const { scrollTop } = this.place;
    const head = element("thead", {}, element("tr", {}, ...columns.map((column) => this.heading(column))));
    const earlier =
      this.first > 0
        ? [button(`Show more of the ${count(this.first)} before`, () => this.showEarlier(), "earlier")]
        : [];
    this.body = element("tbody");
    this.place.replaceChildren(...earlier, element("table", {}, head, this.body), this.footer);
    this.addRows();
    if (scrollTop > 0) this.place.scrollTop = scrollTop;
  }

  private row(item: T, { columns, key, tooltip, decorate }: Rows<T>): HTMLTableRowElement {
    const row = element("tr", tooltip ? { title: tooltip(item) } : {});
    for (const column of columns) {
      const cell = row.appendChild(element("td", { className: column.style ?? "" }, column.cell(item)));
      if (!column.bar) continue;
      cell.classList.add("bar-behind");
      cell.style.setProperty("--part", String(column.bar(item)));
    }
    if (key) {
      row.dataset.key = key(item);
      row.tabIndex = this.body.rows.length === 0 ? 0 : -1;
    }
    decorate?.(item, row);
    return row;
  }

  private addRows(): void {
    const rows = this.rows as Rows<T>;
    const added = this.items.slice(this.first + this.body.rows.length, this.first + this.limit);
    for (const item of added) this.body.append(this.row(item, rows));
    const rest = this.items.length - this.first - this.body.rows.length;
    let footer: HTMLElement = element("p", { className: "soft", hidden: this.items.length > 0 });
    footer.textContent = rows.empty ?? "Nothing in this selection.";
    if (rest > 0) {
      const label = rows.fetchMore ? "Show more" : `Show more of the other ${count(rest)}`;
      footer = button(label, () => this.showMore(), "more");
    }
    this.footer.replaceWith(footer);
    this.footer = footer;
  }

  private showMore(): void {
    const firstNew = this.body.rows.length;
    this.limit += MORE_ROWS;
    keepingFocus(() => {
      this.rows?.fetchMore?.();
      this.addRows();
    });
    this.body.rows[firstNew]?.focus();
  }

  private showEarlier(): void {
    const added = Math.min(this.first, MORE_ROWS);
    this.first -= added;
    this.limit += added;
    this.layOut();
    this.markChosen();
    this.body.rows[added - 1]?.focus();
  }

  private positionToReveal(): number {
    const { isChosen, isWanted } = this.rows as Rows<T>;
    const chosen = isChosen ? this.items.findIndex(isChosen) : -1;
    return chosen < 0 && isWanted ? this.items.findIndex(isWanted) : chosen;
  }

  /** A row that was chosen elsewhere, as by a link or on the timeline, comes into view. */
  private markChosen(): void {
    const AROUND = 20;
    const { isChosen, key } = this.rows as Rows<T>;
    const position = this.positionToReveal();
    const wanted = position < 0 ? undefined : key?.(this.items[position]);
    const isNew = wanted !== this.revealed;
    if (isNew && position >= 0 && !this.body.rows[position - this.first]) {
      if (position < this.first + this.limit + MORE_ROWS && position >= this.first)
        this.limit = position - this.first + AROUND;
      else this.first = Math.max(0, position - AROUND);
      this.layOut();
    }
    const row: HTMLTableRowElement | undefined = position < 0 ? undefined : this.body.rows[position - this.first];
    this.revealed = wanted;
    this.chosen?.classList.remove("chosen");
    this.chosen = row && isChosen?.(this.items[position]) ? row : undefined;
    this.chosen?.classList.add("chosen");
    // The details may take room from the table first.
    if (row && isNew) queueMicrotask(() => this.reveal(row));
  }

  /** Scrolls the table, and not the page. */
  reveal(row: HTMLElement): void {
    const { scrollTop, clientHeight } = this.place;
    const isInView =
      row.offsetTop >= scrollTop + row.offsetHeight && row.offsetTop + row.offsetHeight <= scrollTop + clientHeight;
    if (!isInView) this.place.scrollTop = row.offsetTop - clientHeight / 2;
  }

  private listen(): void {
    const withItem =
      <Happened extends Event>(act: (item: T, row: HTMLTableRowElement, event: Happened) => void) =>
      (event: Happened) => {
        const row = (event.target as Element).closest<HTMLTableRowElement>("tr[data-key]");
        if (row) act(this.items[this.first + row.sectionRowIndex], row, event);
      };
    // Tab comes back to the row that it left.
    this.place.addEventListener(
      "focusin",
      withItem((_, row) => {
        for (const other of this.body.querySelectorAll<HTMLElement>("[tabindex='0']")) other.tabIndex = -1;
        row.tabIndex = 0;
      }),
    );
    this.place.onclick = withItem((item, _, { target }) => {
      const arrow = (target as Element).closest<HTMLElement>("[data-opens]");
      if (arrow) this.rows?.unfold?.(item, arrow.dataset.opens === "true");
      else this.rows?.choose?.(item);
    });
    this.place.oncontextmenu = withItem((item, _, event) => {
      if (this.rows?.menu) event.preventDefault();
      this.rows?.menu?.(item, event.clientX, event.clientY);
    });
    this.place.onkeydown = withItem((item, row, event) => this.keysOf(item, row)(event));
  }

  private keysOf(item: T, row: HTMLTableRowElement) {
    const PAGE = 10;
    const all = this.body.rows;
    const move = (by: number) => () => all[Math.max(0, Math.min(row.sectionRowIndex + by, all.length - 1))].focus();
    return keyHandler({
      Enter: () => this.rows?.choose?.(item),
      ArrowDown: move(1),
      ArrowUp: move(-1),
      PageDown: move(PAGE),
      PageUp: move(-PAGE),
      End: move(all.length),
      Home: move(-all.length),
      ArrowRight: () => this.rows?.unfold?.(item, true),
      ArrowLeft: () => this.rows?.unfold?.(item, false),
      m: () => {
        const { left, width, bottom } = row.getBoundingClientRect();
        this.rows?.menu?.(item, left + width / 3, bottom);
      },
    });
  }
}
