// Making elements. Names are only ever set as text.

export const byId = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @typedef {{title: string, style?: string, isSorted?: boolean, sort?: () => void}} Column */
/**
 * @typedef {object} TableRow
 * @property {(Node | string)[]} cells
 * @property {string} [key] By which it gets the keyboard's focus back.
 * @property {string} [title]
 * @property {string} [style]
 * @property {number} [heat] From 0 to 1.
 * @property {() => void} [choose]
 * @property {(x: number, y: number) => void} [menu]
 * @property {(open: boolean) => void} [unfold]
 */

const PAGE_OF_ROWS = 200;

function tableRow(/** @type {Column[]} */ columns, /** @type {TableRow} */ row) {
  const cells = row.cells.map((cell, at) => element("td", { className: columns[at].style ?? "" }, cell));
  const made = element("tr", { title: row.title ?? "", className: row.style ?? "" }, ...cells);
  if (row.heat) made.style.background = `hsl(14 90% 55% / ${0.08 + 0.4 * row.heat})`;
  if (!row.choose) return made;
  Object.assign(made, { tabIndex: -1, onclick: row.choose }).dataset.key = row.key;
  made.oncontextmenu = (event) => {
    if (row.menu) event.preventDefault();
    row.menu?.(event.clientX, event.clientY);
  };
  const neighbour = (/** @type {Element | null} */ other) => /** @type {HTMLElement | null} */ (other)?.focus();
  made.onkeydown = keyHandler({
    Enter: row.choose,
    ArrowDown: () => neighbour(made.nextElementSibling),
    ArrowUp: () => neighbour(made.previousElementSibling),
    ArrowRight: () => row.unfold?.(true),
    ArrowLeft: () => row.unfold?.(false),
    m: () => row.menu?.(made.getBoundingClientRect().left + 200, made.getBoundingClientRect().bottom),
  });
  return made;
}

/**
 * Fills `place` with a table, a page of rows at a time.
 * @template T
 * @param {HTMLElement} place
 * @param {Column[]} columns
 * @param {T[]} items
 * @param {(item: T) => TableRow} describe
 */
export function showTable(place, columns, items, describe, limit = PAGE_OF_ROWS) {
  const focused = place.contains(document.activeElement) ? /** @type {HTMLElement} */ (document.activeElement).dataset.key : undefined;
  const heading = (/** @type {Column} */ { title, style, sort, isSorted }) => {
    const label = sort ? element("button", { onclick: sort }, title) : title;
    if (typeof label !== "string") label.dataset.key = title;
    return element("th", { className: style ?? "", ariaSort: isSorted ? "other" : null }, label);
  };
  const rows = items.slice(0, limit).map((item) => tableRow(columns, describe(item)));
  if (rows[0]?.onclick) rows[0].tabIndex = 0;
  const head = element("thead", {}, element("tr", {}, ...columns.map(heading)));
  place.replaceChildren(element("table", {}, head, element("tbody", {}, ...rows)));
  if (items.length === 0) place.append(element("p", { className: "soft" }, "Nothing in this selection."));
  if (items.length > limit) {
    const onclick = () => showTable(place, columns, items, describe, limit * 4);
    place.append(element("button", { onclick }, `Show more of the other ${items.length - limit}`));
  }
  for (const other of place.querySelectorAll("[data-key]")) {
    if (other instanceof HTMLElement && other.dataset.key === focused) other.focus();
  }
}

/** Acts on the keys that have an action, and leaves the browser's own shortcuts alone. */
export function keyHandler(/** @type {Record<string, () => void>} */ actions) {
  return (/** @type {KeyboardEvent} */ event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  };
}

/** Clears a canvas, sizes it for the screen's pixels, and gives its context and the page's colours. */
export function prepareCanvas(/** @type {HTMLCanvasElement} */ canvas, /** @type {number} */ height) {
  const width = canvas.clientWidth;
  const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size).style.height = `${height}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px ui-monospace, Menlo, Consolas, monospace", textBaseline: "middle" });
  const style = getComputedStyle(canvas);
  const [text, soft, line, accent, back] = ["text", "soft", "line", "accent", "back"].map((name) => style.getPropertyValue(`--${name}`));
  const letter = pen.measureText("m").width;
  /** Writes as much of a label as fits. */
  const write = (/** @type {string} */ label, x = 0, y = 0, room = Infinity, colour = "#111") => {
    const fits = Math.floor(room / letter);
    if (fits < 3) return;
    pen.fillStyle = colour;
    pen.fillText(label.length <= fits ? label : `${label.slice(0, fits - 1)}…`, x, y, Math.min(room, 1e4));
  };
  return { pen, width, write, colours: { text, soft, line, accent, back } };
}

/** @typedef {ReturnType<typeof prepareCanvas>} Surface */

/** A number that is the same for one name on every page. */
export function hashOf(/** @type {string} */ name) {
  let hash = 7;
  for (let at = 0; at < name.length && at < 200; at++) hash = (Math.imul(hash, 31) + name.charCodeAt(at)) >>> 0;
  return hash;
}

/** Shows a menu at a point of the window. */
export function showMenu(/** @type {string} */ title, /** @type {[string, () => void][]} */ entries, x = 0, y = 0) {
  const menu = /** @type {HTMLDialogElement} */ (document.getElementById("menu"));
  const buttons = entries.map(([label, action]) => {
    const onclick = () => {
      menu.close();
      action();
    };
    return element("button", { onclick, role: "menuitem" }, label);
  });
  menu.replaceChildren(element("p", {}, title), ...buttons);
  const step = (/** @type {number} */ by) => buttons.at((buttons.findIndex((button) => button === document.activeElement) + by) % buttons.length)?.focus();
  menu.onkeydown = keyHandler({ ArrowDown: () => step(1), ArrowUp: () => step(-1), Escape: () => menu.close() });
  menu.onclick = () => menu.close();
  menu.showModal();
  menu.style.left = `${Math.max(0, Math.min(x, innerWidth - menu.offsetWidth - 8))}px`;
  menu.style.top = `${Math.max(0, Math.min(y, innerHeight - menu.offsetHeight - 8))}px`;
}
