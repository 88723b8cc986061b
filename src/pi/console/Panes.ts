import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as ChildProcess from "effect/process/ChildProcess";
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import * as Stream from "effect/Stream";
import * as SynchronizedRef from "effect/SynchronizedRef";
import { Config } from "../../../services/Config.ts";
import { RuntimePaths } from "../../../services/RuntimePaths.ts";
import { Trust } from "../../../services/Trust.ts";
import type { PaneRequest } from "../../../services/UserInterface.ts";
import { Refused } from "../../domain/Errors.ts";
import { getTmuxArguments, getWindowsTerminalArguments, type Pane } from "../../domain/format/PaneCommand.ts";
import { truncateLine } from "../../shared/Text.ts";
import { CurrentSession } from "../CurrentSession.ts";

const COMMAND_TIMEOUT = "10 seconds";

export const canOpenPanes = (): boolean =>
  Boolean(process.env.TMUX) || (process.platform === "win32" && Boolean(process.env.WT_SESSION));

/** Returns a function that opens a pane running `ming watch`. */
export const makePaneOpener = Effect.gen(function* () {
  const config = yield* Config;
  const spawner = yield* ChildProcessSpawner;
  const trust = yield* Trust;
  const { awaitSession } = yield* CurrentSession;
  const { agentDir, packageDir } = yield* RuntimePaths;
  /** The tmux panes that were opened beside Pi, oldest first. */
  const splitPaneIds = yield* SynchronizedRef.make<ReadonlyArray<string>>([]);

  /** Returns the program's standard output. */
  const runProgram = (program: string, args: ReadonlyArray<string>): Effect.Effect<string, Refused> =>
    Effect.gen(function* () {
      const child = yield* spawner.spawn(ChildProcess.make(program, args, { stdin: "ignore" }));
      const [stdout, stderr, exitCode] = yield* Effect.all(
        [
          Stream.mkString(Stream.decodeText(child.stdout)),
          Stream.mkString(Stream.decodeText(child.stderr)),
          child.exitCode,
        ],
        { concurrency: "unbounded" },
      );
      return exitCode === 0 ? stdout.trim() : yield* Effect.fail({ message: stderr || `exit code ${exitCode}` });
    }).pipe(
      Effect.scoped,
      Effect.timeout(COMMAND_TIMEOUT),
      Effect.mapError(({ message }) => new Refused({ problem: `${program}: ${truncateLine(message, 200)}.`, fix: "" })),
    );

  /** Later splits share the first one's column, so that Pi's own pane is narrowed only once. */
  const openTmuxSplit = Effect.fnUntraced(function* (pane: Pane, previousIds: ReadonlyArray<string>) {
    const existingIds = (yield* runProgram("tmux", ["list-panes", "-F", "#{pane_id}"])).split("\n");
    const columnIds = previousIds.filter((id) => existingIds.includes(id));
    const paneId = yield* runProgram("tmux", getTmuxArguments(pane, columnIds.at(-1)));
    if (columnIds.length > 0) {
      yield* runProgram("tmux", ["select-layout", "-E", "-t", paneId]).pipe(
        Effect.ignore({ log: "Warn", message: "tmux select-layout failed" }),
      );
    }
    return [...columnIds, paneId];
  });

  return Effect.fnUntraced(function* ({ subagentId, kind }: PaneRequest) {
    const { trusted } = yield* trust.decideTrust((yield* awaitSession).trust);
    const { size, shell } = (yield* config.loadSettings(trusted)).windowsTerminal;
    // A Pi compiled with Bun cannot run a script.
    const nodePath = "bun" in process.versions ? "node" : process.execPath;
    const command = [nodePath, join(packageDir, "dist", "ming.js"), "watch", subagentId];
    const pane = { kind, subagentId, command, agentDir, size };
    if (!process.env.TMUX) yield* runProgram("wt.exe", getWindowsTerminalArguments(pane, shell));
    else if (kind === "tab") yield* runProgram("tmux", getTmuxArguments(pane));
    else yield* SynchronizedRef.updateEffect(splitPaneIds, (paneIds) => openTmuxSplit(pane, paneIds));
  });
});
