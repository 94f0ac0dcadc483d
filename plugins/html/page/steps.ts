// The state and the browser's history. Each thing that the user does is one step there, however many events it has.

import { fromHash, type State, toHash } from "./state";

/** Events of one gesture that are further apart than this, in milliseconds, begin a new step. */
const PAUSE = 1000;
/** Browsers refuse to change the URL many times a second. */
const SAVE_DELAY = 150;

export class Steps {
  state = fromHash(location.hash);
  private gesture?: string;
  private lastChange = 0;
  private saving?: number;

  constructor(private readonly onChange: () => void) {
    addEventListener("popstate", () => {
      this.stopSaving();
      this.gesture = undefined;
      this.state = fromHash(location.hash);
      onChange();
    });
  }

  /** Changes that follow each other under the name of one gesture, such as typing or turning the wheel, are one step. */
  change(changes: Partial<State>, gesture?: string): void {
    const next = { ...this.state, ...changes };
    if (toHash(next) === toHash(this.state)) return;
    const goesOn = gesture !== undefined && gesture === this.gesture && performance.now() - this.lastChange < PAUSE;
    if (!goesOn) this.endGesture();
    this.state = next;
    this.gesture = gesture;
    if (goesOn) this.saving ??= setTimeout(() => this.save(), SAVE_DELAY);
    else history.pushState(null, "", toHash(next));
    this.onChange();
    this.lastChange = performance.now();
  }

  endGesture(): void {
    if (this.saving !== undefined) this.save();
    this.gesture = undefined;
  }

  private save(): void {
    this.stopSaving();
    history.replaceState(null, "", toHash(this.state));
  }

  private stopSaving(): void {
    clearTimeout(this.saving);
    this.saving = undefined;
  }
}
