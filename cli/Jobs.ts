// Runs the job of `run`, `research`, `batch` or `chain`, and prints its result.
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import { CancelSource } from "../services/CancelSource.ts";
import { Retention } from "../services/Retention.ts";
import { type Job, Subagents } from "../services/Subagents.ts";
import type { Batch } from "../src/domain/Batch.ts";
import { type CallError, checkNotInSubagent, type Refused } from "../src/domain/Errors.ts";
import { formatBatch } from "../src/domain/format/Result.ts";
import type { Run, RunResult, Status } from "../src/domain/Run.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import { checkTaskPrompt } from "../src/domain/TaskPrompt.ts";
import type { ProjectOptions } from "../src/platform/PiLocator.ts";
import { formatAnswer } from "../src/domain/format/Answer.ts";
import { quoteShellWord } from "../src/shared/ShellQuoting.ts";
import { escapeControlCharacters } from "../src/shared/Text.ts";
import { type AppServices, makeAppLayer } from "./Layers.ts";
import {
  checkExitStatus,
  type CommandFailed,
  escapeReport,
  type InputNeeded,
  type OutputError,
  printError,
  printJson,
  printText,
} from "./Output.ts";
import { showProgress } from "./Progress.ts";
import { formatRunFooter, formatStatusLine } from "./RunFormat.ts";
import { makeScreen } from "./Screen.ts";
import { resolveSubagentId } from "./StoredRuns.ts";

type JobOptions = ProjectOptions & { readonly json: boolean; readonly resumeFlags?: ReadonlyArray<string> };
type JobError = CallError | OutputError | CommandFailed | InputNeeded;
type StartJob<A> = Effect.Effect<Job<A>, CallError, AppServices>;

interface ResultFormat<A> {
  /** This process is about to exit, so its runs accept no follow-up. */
  readonly clearReusable: (result: A) => A;
  readonly formatReport: (result: A) => string;
  /** Printed to stderr after the report. */
  readonly formatFooter: (result: A, now: number, options: JobOptions) => ReadonlyArray<string>;
}

/** `flags` repeats the options that chose the model, the schema and the verification of `run`. */
const formatResumeHint = (run: Run, flags: ReadonlyArray<string> = []): Array<string> => {
  if (run.status === "completed" || run.startedAt === undefined) return [];
  const words = ["--resume-from", run.subagentId, "--role", run.role, ...flags];
  const command = escapeControlCharacters(`ming run ${words.map(quoteShellWord).join(" ")}`);
  return [run.status === "needs_input" ? `To answer: ${command} "<answer>"` : `To resume: ${command} "Continue"`];
};

const runFormat: ResultFormat<RunResult> = {
  clearReusable: (result) => ({ ...result, reusable: false }),
  formatReport: formatAnswer,
  formatFooter: (result, now, { resumeFlags }) => [
    formatRunFooter(result, now, process.stderr),
    `subagentId: ${result.subagentId}`,
    ...formatResumeHint(result, resumeFlags),
  ],
};

const batchFormat: ResultFormat<Batch> = {
  clearReusable: (batch) => ({
    ...batch,
    tasks: batch.tasks.map((task) => (task.result ? { ...task, result: runFormat.clearReusable(task.result) } : task)),
  }),
  formatReport: (batch) => formatBatch(batch, { whole: true }),
  formatFooter: ({ tasks }, now) =>
    tasks.flatMap(({ result }) =>
      result ? [formatStatusLine(result, now, process.stderr), ...formatResumeHint(result)] : [],
    ),
};

const printResult = Effect.fnUntraced(function* <A>(result: A, format: ResultFormat<A>, options: JobOptions) {
  const now = yield* Clock.currentTimeMillis;
  yield* (options.json ? printJson(result) : printText(escapeReport(format.formatReport(result)))).pipe(
    Effect.catchTag("PipeClosed", () => Effect.void),
    Effect.ensuring(printError(format.formatFooter(result, now, options).join("\n"))),
  );
});

/** On interruption, cancels the job and prints its partial result. */
const runJob = Effect.fnUntraced(function* <A extends { readonly status: Status }>(
  startJob: StartJob<A>,
  format: ResultFormat<A>,
  options: JobOptions,
): Effect.fn.Return<void, JobError> {
  const screen = yield* makeScreen;

  const awaitResult = Effect.gen(function* () {
    yield* showProgress(screen);
    const job = yield* Effect.interruptible(startJob);
    return yield* Effect.interruptible(job.result).pipe(
      Effect.catchCause(() => Effect.andThen(Effect.provideService(job.cancel, CancelSource, "user"), job.result)),
    );
  }).pipe(Effect.scoped, Effect.map(format.clearReusable));

  yield* Effect.gen(function* () {
    const retention = yield* Retention;
    // Runs that expire during this command are left to the next one.
    const expiryCheck = yield* Effect.forkChild(retention.prune({ dryRun: true }));
    const result = yield* awaitResult.pipe(
      Effect.tap((result) => printResult(result, format, options)),
      Effect.uninterruptible,
    );
    // Pruning comes last, because the job may have resumed from an expired run.
    yield* Fiber.join(expiryCheck).pipe(
      Effect.tap(({ removed }) => (removed.length > 0 ? retention.prune() : Effect.void)),
      Effect.ignore({ log: "Warn", message: "Pruning expired runs failed" }),
    );
    yield* checkExitStatus(result);
  }).pipe(Effect.provide(makeAppLayer(options, screen)));
});

/** The services refuse a nested call too, but only after input has been read and a worker started. */
export const refuseNestedCall: Effect.Effect<void, Refused> = Effect.suspend(() =>
  Effect.fromResult(checkNotInSubagent(process.env)),
);

/** `request.resumeFrom` may be an id prefix. */
export const runSubagentJob = Effect.fnUntraced(function* (
  request: SpawnRequest,
  options: JobOptions,
): Effect.fn.Return<void, JobError> {
  yield* Effect.fromResult(checkTaskPrompt(request));
  const spawnSubagent = Effect.gen(function* () {
    const subagents = yield* Subagents;
    const resumeFrom = request.resumeFrom === undefined ? undefined : yield* resolveSubagentId(request.resumeFrom);
    return yield* subagents.spawn({ ...request, resumeFrom, managed: true });
  });
  yield* runJob(spawnSubagent, runFormat, options);
});

export const runBatchJob = (startBatch: StartJob<Batch>, options: JobOptions): Effect.Effect<void, JobError> =>
  runJob(startBatch, batchFormat, options);
