// The footer, the console and the `/subagents` command of one attachment.
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import * as Semaphore from "effect/Semaphore";
import type { Job } from "../../../services/Subagents.ts";
import { UserInterface } from "../../../services/UserInterface.ts";
import type { RunResult } from "../../domain/Run.ts";
import type { TaskTime } from "../../shared/Activity.ts";
import type { PiSession } from "../PiSession.ts";
import type { ConsoleServices } from "./Actions.ts";
import { completeId, runSubcommand } from "./Commands.ts";
import { browseRuns, showJob, showLatestRun, withConsole } from "./Console.ts";
import type { ConsoleContext } from "./Detail.ts";
import { showDiff } from "./DiffView.ts";
import { showFooter } from "./Footer.ts";
import { completeRole } from "./RunCommand.ts";
import type { Subcommand } from "./Subcommands.ts";
import { makeTaskTimer } from "./TaskTimer.ts";

export interface Ui {
  readonly runCommand: (commandLine: string) => Promise<void>;
  readonly completeId: (subcommand: Subcommand, prefix: string) => Promise<Array<AutocompleteItem>>;
  readonly completeRole: (prefix: string) => Promise<Array<AutocompleteItem>>;
  readonly openLatestRun: () => void;
  /** Shows `job` in an overlay until it ends. Does nothing outside the terminal UI. */
  readonly showJob: (job: Job<RunResult>) => void;
  /** Returns undefined outside the terminal UI. */
  readonly takeTaskTime: (startedAt: number, endedAt: number) => TaskTime | undefined;
}

export const makeUi = Effect.fnUntraced(function* (session: PiSession) {
  const { tell } = yield* UserInterface;
  const attachmentScope = yield* Effect.scope;
  const overlayLock = yield* Semaphore.make(1);
  const fibers = yield* FiberSet.make();
  const runFork = yield* FiberSet.runtime(fibers)<ConsoleServices>();
  const runPromise = yield* FiberSet.runtimePromise(fibers)<ConsoleServices>();
  const isTerminal = session.ctx.mode === "tui";

  if (session.ctx.hasUI) yield* showFooter(session.ctx.ui);
  const takeTaskTime = isTerminal ? yield* makeTaskTimer : () => undefined;

  /** Not awaited: Pi queues the user's next input until a command handler returns. */
  const forkOverlay = (overlay: Effect.Effect<unknown, never, ConsoleServices>): void => {
    if (isTerminal)
      runFork(Effect.catchDefect(overlay, (defect) => tell(`The console failed: ${String(defect)}`, "error")));
  };

  /** A key that is pressed twice while the core loads opens one console. */
  const openConsole = (use: (context: ConsoleContext) => Effect.Effect<void, never, ConsoleServices>): void =>
    forkOverlay(overlayLock.withPermitsIfAvailable(1)(withConsole(session, attachmentScope, use)));

  return {
    takeTaskTime,
    runCommand: async (commandLine) => {
      if (isTerminal && commandLine.trim() === "") return openConsole(browseRuns);
      const diffId = /^\s*diff\s+(\S+)\s*$/i.exec(commandLine)?.[1];
      if (isTerminal && diffId !== undefined) {
        return openConsole((context) =>
          Effect.catch(showDiff(context, diffId), ({ message }) => tell(message, "error")),
        );
      }
      await runPromise(
        Effect.matchEffect(runSubcommand(commandLine.trim() || "snapshot"), {
          onSuccess: (text) => tell(text, "info"),
          onFailure: ({ message }) => tell(message, "error"),
        }),
      );
    },
    completeId: (subcommand, prefix) => runPromise(completeId(subcommand, prefix)),
    completeRole: (prefix) => runPromise(completeRole(prefix)),
    openLatestRun: () => openConsole(showLatestRun),
    showJob: (job) => {
      const overlay = withConsole(session, attachmentScope, (context) => showJob(context, job));
      forkOverlay(Effect.raceFirst(overlayLock.withPermit(overlay), job.result));
    },
  } satisfies Ui;
});
