// Making elements. Names are only ever set as text.

export type Content = Node | string;

/** Most elements that the script looks up are inputs, or are used as if they were. */
export function byId<Found extends HTMLElement = HTMLInputElement>(id: string): Found {
  return document.getElementById(id) as Found;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Content[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** `key` is what it gets the keyboard's focus back by. */
export function button(label: string, onclick: () => void, key = label): HTMLButtonElement {
  const made = element("button", { onclick }, label);
  made.dataset.key = key;
  return made;
}

/** What is typed next replaces its text. */
export function enterField(field: HTMLInputElement): void {
  field.focus();
  field.select();
}

/** Acts on the keys that have an action, and leaves the browser's own shortcuts alone. */
export function keyHandler(actions: Record<string, (event: KeyboardEvent) => unknown>) {
  return (event: KeyboardEvent) => {
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !action) return;
    event.preventDefault();
    event.stopPropagation();
    action(event);
  };
}

/** Puts a box at a point, or as near as the window allows. */
function place(box: HTMLElement, x: number, y: number): void {
  const MARGIN = 8;
  box.style.left = `${Math.max(0, Math.min(x, innerWidth - box.offsetWidth - MARGIN))}px`;
  box.style.top = `${Math.max(0, Math.min(y, innerHeight - box.offsetHeight - MARGIN))}px`;
}

/** With no text, it hides the tip. */
export function showTip(text?: string, pointer?: MouseEvent): void {
  const OFFSET = 14;
  const tip = byId("tip");
  tip.hidden = !text || !pointer;
  if (!text || !pointer) return;
  tip.textContent = text;
  const fitsBelow = pointer.clientY + 2 * OFFSET + tip.offsetHeight < innerHeight;
  place(tip, pointer.clientX + OFFSET, pointer.clientY + (fitsBelow ? OFFSET : -OFFSET - tip.offsetHeight));
}

export type MenuEntry = [label: string, action: () => void];

export function showMenu(title: string, entries: MenuEntry[], x: number, y: number): void {
  const menu = byId<HTMLDialogElement>("menu");
  const buttons = entries.map(([label, action]) => {
    const onclick = () => {
      menu.close();
      action();
    };
    return element("button", { onclick, role: "menuitem" }, label);
  });
  const step = (by: number) => {
    const current = buttons.findIndex((one) => one === document.activeElement);
    buttons.at((current + by) % buttons.length)?.focus();
  };
  menu.replaceChildren(element("p", {}, title), ...buttons);
  menu.onkeydown = keyHandler({ ArrowDown: () => step(1), ArrowUp: () => step(-1), Escape: () => menu.close() });
  menu.onclick = () => menu.close();
  showTip();
  menu.showModal();
  place(menu, x, y);
}
