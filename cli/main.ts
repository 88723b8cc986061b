import { constants } from "node:os";
import * as NodeServices from "@effect/platform-node/NodeServices";
import * as CliConfig from "effect/cli/CliConfig";
import * as CliOutput from "effect/cli/CliOutput";
import * as Command from "effect/cli/Command";
import * as GlobalFlag from "effect/cli/GlobalFlag";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import manifest from "../package.json" with { type: "json" };
import { getErrorMessage } from "../src/domain/Errors.ts";
import { escapeControlCharacters } from "../src/shared/Text.ts";
import { applyCommand } from "./commands/Apply.ts";
import { batchCommand } from "./commands/Batch.ts";
import { cancelCommand } from "./commands/Cancel.ts";
import { chainCommand } from "./commands/Chain.ts";
import { diffCommand } from "./commands/Diff.ts";
import { discardCommand } from "./commands/Discard.ts";
import { doctorCommand } from "./commands/Doctor.ts";
import { listCommand } from "./commands/List.ts";
import { pruneCommand } from "./commands/Prune.ts";
import { researchCommand } from "./commands/Research.ts";
import { rolesCommand } from "./commands/Roles.ts";
import { runCommand } from "./commands/Run.ts";
import { sendCommand } from "./commands/Send.ts";
import { showCommand } from "./commands/Show.ts";
import { undoCommand } from "./commands/Undo.ts";
import { waitCommand } from "./commands/Wait.ts";
import { watchCommand } from "./commands/Watch.ts";
import { completionsFlag } from "./CompletionsFlag.ts";
import { applyStyle, flushOutput, printError } from "./Output.ts";
import { formatUsageError, presenter } from "./Presenter.ts";

const EXIT_CODES = { success: 0, failure: 1, usage: 2, needsInput: 3 } as const;

/** `npx` and `npm run` forward a Ctrl+C that the terminal also delivers, so signals within this interval count once. */
const DUPLICATE_SIGNAL_MS = 1000;

const mingCommand = Command.make("ming").pipe(
  Command.withDescription(
    "Runs Pi subagents from the shell, with your Pi logins, models and roles.\n" +
      "  Exit status: 0 completed, 1 failed, 2 invalid arguments or configuration, 3 needs input, 130 interrupted.",
  ),
  Command.withSubcommands([
    { group: "START SUBAGENTS", commands: [runCommand, batchCommand, chainCommand, researchCommand] },
    {
      group: "READ AND CONTROL RUNS",
      commands: [listCommand, showCommand, watchCommand, waitCommand, sendCommand, cancelCommand, pruneCommand],
    },
    { group: "REVIEW CHANGES", commands: [diffCommand, undoCommand, applyCommand, discardCommand] },
    { group: "CHECK THE CONFIGURATION", commands: [rolesCommand, doctorCommand] },
  ]),
  Command.withGlobalFlags([completionsFlag]),
  Command.withExamples([
    { command: 'ming run "Where are requests authenticated?"' },
    { command: "ming batch tasks.json --concurrency 4" },
    { command: "ming show 3f9a --transcript" },
  ]),
);

const cliLayer = Layer.mergeAll(
  NodeServices.layer,
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version] }),
  CliOutput.layerPresenter(presenter),
  // The default logger writes to stdout, which is reserved for results. The application layer adds the file logger.
  Logger.layer([]),
);

const reportError = (message: string, exitCode: number): Effect.Effect<number> =>
  Effect.as(printError(`${applyStyle("red", "ming:", process.stderr)} ${escapeControlCharacters(message)}`), exitCode);

/** Rewrites `ming help [COMMAND]` as `ming [COMMAND] --help`. */
const expandHelpAlias = (args: ReadonlyArray<string>): ReadonlyArray<string> =>
  args[0] === "help" ? [...args.slice(1, 2), "--help"] : args;

/** Succeeds with the exit code. */
const runCommandLine = (args: ReadonlyArray<string>): Effect.Effect<number> =>
  Command.runWith(mingCommand, { version: manifest.version })(expandHelpAlias(args)).pipe(
    Effect.as(EXIT_CODES.success),
    Effect.catchTags({
      PipeClosed: () => Effect.succeed(EXIT_CODES.success),
      ShowHelp: ({ errors: [error], commandPath }) =>
        error === undefined
          ? Effect.succeed(EXIT_CODES.success)
          : reportError(formatUsageError(error, commandPath), EXIT_CODES.usage),
      CommandFailed: () => Effect.succeed(EXIT_CODES.failure),
      InputNeeded: () => Effect.succeed(EXIT_CODES.needsInput),
      OutputFailed: ({ message }) => reportError(message, EXIT_CODES.failure),
      WorkerFailed: ({ message }) =>
        reportError(`${message} "ming doctor" checks the installation.`, EXIT_CODES.failure),
    }),
    Effect.catch(({ message }) => reportError(message, EXIT_CODES.usage)),
    Effect.catchDefect((defect) => reportError(`Internal error: ${getErrorMessage(defect)}`, EXIT_CODES.failure)),
    Effect.tap(flushOutput),
    Effect.provide(cliLayer),
  );

/**
 * Runs the command line and exits. A signal interrupts the command, and a second signal exits without waiting for its
 * finalizers. `NodeRuntime.runMain` handles neither SIGHUP nor a second signal.
 */
export const runMain = (args: ReadonlyArray<string>): void => {
  // A failed write is reported through its callback.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  // Worker handles are unreferenced, so without this timer Node could exit while a command waits for one.
  setInterval(() => {}, 2 ** 30);

  const fiber = Effect.runFork(runCommandLine(args));
  let firstSignal: { readonly exitCode: number; readonly receivedAt: number } | undefined;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => {
      firstSignal ??= { exitCode: 128 + constants.signals[signal], receivedAt: performance.now() };
      if (performance.now() - firstSignal.receivedAt > DUPLICATE_SIGNAL_MS) process.exit(firstSignal.exitCode);
      fiber.interruptUnsafe();
    });
  }
  fiber.addObserver((exit) =>
    process.exit(firstSignal?.exitCode ?? (Exit.isSuccess(exit) ? exit.value : EXIT_CODES.failure)),
  );
};
