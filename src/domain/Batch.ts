import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { refuse, type Refused } from "./Errors.ts";
import { addUsage, ZERO_USAGE, RunResult, Status, Usage } from "./Run.ts";
import { findIncompleteStatus } from "../shared/Status.ts";
import { truncateLine } from "../shared/Text.ts";

/** One task of a batch, a parallel run or a chain. */
export const Task = Schema.Struct({
  /** The caller's id for a `multi_task` task; otherwise its 1-based index. */
  id: Schema.String,
  /** `implementation` or `research` in a `multi_task` batch; otherwise the role. */
  kind: Schema.String,
  /** A chain's steps after the one that stopped it are `skipped`. */
  status: Schema.Literals([...Status.literals, "skipped"]),
  /** Absent for a chain step that has not started. `report` is empty until the task has settled. */
  result: Schema.optional(RunResult),
});
export type Task = typeof Task.Type;

export const Batch = Schema.Struct({
  batchId: Schema.String,
  mode: Schema.Literals(["batch", "parallel", "chain"]),
  status: Status,
  startedAt: Schema.Finite,
  endedAt: Schema.optional(Schema.Finite),
  tasks: Schema.Array(Task),
  usage: Usage,
  /** Files that changed outside every claim, author unknown. */
  unclaimedChanges: Schema.Array(Schema.String),
});
export type Batch = typeof Batch.Type;

export const MAX_TASKS = 8;
export const MAX_STEPS = 32;
export const PARALLEL_AT_ONCE = 4;
export const DEFAULT_CONCURRENCY = 3;
export const MAX_CONCURRENCY = 6;
const PLACEHOLDER = "{previous}";
/** Each use copies a whole report. */
const MAX_PLACEHOLDERS = 16;

export const checkCount = (noun: string, count: number, max: number): Result.Result<void, Refused> =>
  count >= 1 && count <= max ? Result.void : refuse(`There are ${count} ${noun}s.`, `Give 1 to ${max}.`);

export const checkTasks = (
  tasks: ReadonlyArray<{ readonly id: string; readonly task: string }>,
  concurrency: number,
): Result.Result<void, Refused> =>
  Result.gen(function* () {
    yield* checkCount("task", tasks.length, MAX_TASKS);
    if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > MAX_CONCURRENCY) {
      yield* refuse(`maxConcurrency is ${concurrency}.`, `Give a whole number from 1 to ${MAX_CONCURRENCY}.`);
    }
    for (const [index, { id, task }] of tasks.entries()) {
      const firstIndex = tasks.findIndex((other) => other.id.trim() === id.trim());
      if (id.trim() === "")
        yield* refuse(`In task ${index + 1}, the field id is empty.`, "Give each task a short name.");
      if (firstIndex < index)
        yield* refuse(
          `Tasks ${firstIndex + 1} and ${index + 1} have the duplicate id "${truncateLine(id, 80)}".`,
          "Give each task a unique id.",
        );
      if (!/\S/.test(task))
        yield* refuse(`In task "${truncateLine(id, 80)}", the field task is empty.`, "Say what it should do.");
    }
  });

/** Inserts `previous` literally; `replaceAll` with a string would expand its `$` patterns. */
export const substitutePrevious = (prompt: string, previous: string): string =>
  prompt.split(PLACEHOLDER).join(previous);

export const checkSteps = (steps: ReadonlyArray<{ readonly prompt: string }>): Result.Result<void, Refused> => {
  const invalidIndex = steps.findIndex(
    ({ prompt }) => prompt.split(PLACEHOLDER, MAX_PLACEHOLDERS + 2).length > MAX_PLACEHOLDERS + 1,
  );
  if (invalidIndex >= 0)
    return refuse(
      `In step ${invalidIndex + 1}, the task has ${PLACEHOLDER} over ${MAX_PLACEHOLDERS} times.`,
      `Use ${PLACEHOLDER} at most ${MAX_PLACEHOLDERS} times in one task.`,
    );
  return steps[0] && !/\S/.test(substitutePrevious(steps[0].prompt, ""))
    ? refuse("In step 1, the field task is empty.", `Say what it should do: ${PLACEHOLDER} is blank in the first step.`)
    : Result.void;
};

const computeFinalStatus = (tasks: ReadonlyArray<Task>, cancelled: boolean): Status => {
  if (tasks.every(({ status }) => status === "completed")) return "completed";
  if (cancelled) return "cancelled";
  return findIncompleteStatus(tasks.map(({ status }) => status)) ?? "cancelled";
};

/** A batch has ended once it has `endedAt`. */
export const summarizeBatch = (
  header: Pick<Batch, "batchId" | "mode" | "startedAt" | "endedAt">,
  members: ReadonlyArray<Omit<Task, "status">>,
  cancelled: boolean,
): Batch => {
  const ended = header.endedAt !== undefined;
  const tasks = members.map((task): Task => ({
    ...task,
    status: task.result?.status ?? (ended ? "skipped" : "queued"),
  }));
  return {
    ...header,
    status: ended ? computeFinalStatus(tasks, cancelled) : "running",
    tasks,
    usage: tasks.reduce((sum, { result }) => addUsage(sum, result?.usage ?? ZERO_USAGE), ZERO_USAGE),
    unclaimedChanges: [],
  };
};
