// What every part of the page may ask of the whole.

import type { Recording } from "./data/recording";
import type { State } from "./state";
import type { Steps } from "./steps";
import type { Choice } from "./trace/choice";

export interface App {
  readonly recording: Recording;
  readonly state: State;
  /** What is chosen on the timeline. */
  readonly choice: Choice | undefined;
  change: Steps["change"];
  endGesture(): void;
  /** Chooses something of the timeline, and brings it into view. */
  goTo(choice: Choice, changes?: Partial<State>): void;
  /** Shows everything again, after a change that is no part of the state. */
  render(): void;
}
