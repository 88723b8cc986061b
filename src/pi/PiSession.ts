import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Mode } from "../domain/Parent.ts";
import type { Run } from "../domain/Run.ts";
import type { Pi, PiTui } from "../platform/PiModules.ts";
import type { SessionEnvironment } from "./SessionEnvironment.ts";

/** One instance of the extension in a Pi session. `pi` and `ctx` throw after a reload or a session switch. */
export interface PiSession extends SessionEnvironment {
  readonly Pi: Pi;
  readonly piTui: PiTui;
  readonly pi: ExtensionAPI;
  readonly ctx: ExtensionContext;
  /** Whether this package's tool named `toolName` is declared to the model. */
  readonly isToolActive: (toolName: string) => boolean;
  /** The mode of the last `ming:mode` event. */
  readonly getMode: () => Mode;
  /** Whether an extension's dialog is waiting for the user. */
  readonly isDialogOpen: () => boolean;
  /** Updates the card of the call that started a background turn. */
  readonly recordFinalState: (run: Run) => void;
  /** Updates the cards of a run with the state of its worktree. */
  readonly recordWorktreeState: (run: Run) => void;
}
