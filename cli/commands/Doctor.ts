import * as Command from "effect/cli/Command";
import * as Effect from "effect/Effect";
import { resolveRuntimePaths } from "../../src/platform/PiLocator.ts";
import { escapeControlCharacters, truncateLine } from "../../src/shared/Text.ts";
import { type Check, runChecks } from "../Diagnostics.ts";
import { projectFlags } from "../Flags.ts";
import { packageDirectory } from "../Layers.ts";
import { applyStyle, CommandFailed, formatTable, printJson, printText, type Style } from "../Output.ts";

const STATUS_STYLES: Readonly<Record<string, Style>> = { ok: "green", warning: "yellow", problem: "red" };

const formatChecks = (checks: ReadonlyArray<Check>): string =>
  formatTable(
    checks.flatMap(({ name, status, detail, fix }) => [
      [status, name, truncateLine(detail, 2000)],
      ...(fix === undefined ? [] : [["", "", `Fix: ${escapeControlCharacters(fix)}`]]),
    ]),
    { styleCell: (cell, index) => (index === 0 ? applyStyle(STATUS_STYLES[cell.trim()] ?? "dim", cell) : cell) },
  );

export const doctorCommand = Command.make(
  "doctor",
  projectFlags,
  Effect.fnUntraced(function* (project) {
    const { agentDir } = yield* Effect.fromResult(resolveRuntimePaths(packageDirectory, [], project));
    const checks = yield* runChecks(project, agentDir);
    const isHealthy = checks.every(({ status }) => status !== "problem");
    yield* project.json ? printJson({ ok: isHealthy, checks }) : printText(formatChecks(checks));
    if (!isHealthy) return yield* new CommandFailed();
  }),
).pipe(
  Command.withDescription("Check the installation, and print a fix for each problem"),
  Command.withExamples([{ command: "ming doctor" }]),
);
