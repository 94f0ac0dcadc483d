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
  /** Whatever else the rows depend on, as `isSame` compares it. */
  version?: unknown[];
  /** Set if `items` are only the first. It is called once the table has room for more. */
  fetchMore?(): void;
  empty?: string;
  /** By which a row gets the keyboard's focus back. Only rows that have one can be chosen. */
  key?(item: T): string;
  tooltip?(item: T): string;
  decorate?(item: T, row: HTMLTableRowElement): void;
  isChosen?(item: T): boolean;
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
  limit: number;
  private rows?: Rows<T>;
  private items: T[] = [];
  private body = element("tbody");
  private footer: HTMLElement = element("p");
  private chosen?: HTMLTableRowElement;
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
    const version = [rows.items, titles, this.sortingColumn()?.title, rows.version, rows.empty];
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
    const { columns, items } = this.rows as Rows<T>;
    const order = this.sortingColumn()?.order;
    const { scrollTop } = this.place;
    this.items = order ? sorted(items, order) : items;
    this.body = element("tbody");
    const head = element("thead", {}, element("tr", {}, ...columns.map((column) => this.heading(column))));
    this.place.replaceChildren(element("table", {}, head, this.body), this.footer);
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
    const added = this.items.slice(this.body.rows.length, this.limit);
    for (const item of added) this.body.append(this.row(item, rows));
    const rest = this.items.length - this.body.rows.length;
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
    keepingFocus(() => (this.rows?.fetchMore ? this.rows.fetchMore() : this.addRows()));
    this.body.rows[firstNew]?.focus();
  }

  /** One that was chosen elsewhere, as by a link, comes into view. */
  private markChosen(): void {
    const MAX_ROWS_FOR_A_LINK = 2000;
    const { isChosen } = this.rows as Rows<T>;
    const position = isChosen ? this.items.findIndex(isChosen) : -1;
    if (position >= this.limit && position < MAX_ROWS_FOR_A_LINK) {
      this.limit = position + 1;
      this.addRows();
    }
    const row = this.body.rows[position];
    const isNew = row?.dataset.key !== this.chosen?.dataset.key;
    this.chosen?.classList.remove("chosen");
    this.chosen = row;
    row?.classList.add("chosen");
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
        if (row) act(this.items[row.sectionRowIndex], row, event);
      };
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
