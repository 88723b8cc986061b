import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { Answer, Dialog, Level } from "../src/domain/WorkerProtocol.ts";

/** How a front end outside Pi reaches its user. */
export interface UserCallbacks {
  /** Receives one dialog at a time. Without it, every question is denied. */
  readonly ask?: ((dialog: Dialog) => Effect.Effect<Answer>) | undefined;
  readonly tell?: ((message: string, level: Level) => Effect.Effect<void>) | undefined;
}

export interface PaneRequest {
  readonly subagentId: string;
  readonly kind: "split" | "tab";
}

/** Dialogs, messages and panes for the user. */
export class UserInterface extends Context.Service<
  UserInterface,
  {
    /** Whether a user can answer dialogs. */
    readonly isInteractive: boolean;
    /** Shows one dialog at a time; answers null unless `isInteractive`. Interruption closes the dialog. */
    readonly ask: (dialog: Dialog) => Effect.Effect<Answer>;
    readonly tell: (message: string, level: Level) => Effect.Effect<void>;
    /** Opens a terminal pane that watches a subagent. Returns without waiting for the pane. */
    readonly openPane: (request: PaneRequest) => Effect.Effect<void>;
  }
>()("ming/UserInterface") {}
