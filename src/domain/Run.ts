import * as Schema from "effect/Schema";
import { STATUSES } from "../shared/Status.ts";
import { ChangeKind } from "./changes/ChangeResults.ts";
import { Limit } from "./config/Limits.ts";
import { ModelSwitch, ProviderWait } from "./providers/Admission.ts";
import { ThinkingLevel } from "./roles/Role.ts";
import { Strings } from "./Strings.ts";

export const Status = Schema.Literals(STATUSES);
export type Status = typeof Status.Type;

/** `escape` is an abort of the parent's tool call, also on quitting. `parent` is a call of the model or of an embedding program. */
export const Canceller = Schema.Literals(["user", "escape", "parent", "shutdown"]);
export type Canceller = typeof Canceller.Type;

export const Usage = Schema.Struct({
  input: Schema.Number,
  output: Schema.Number,
  cacheRead: Schema.Number,
  cacheWrite: Schema.Number,
  /** In US dollars. */
  cost: Schema.Number,
});
export type Usage = typeof Usage.Type;

/** A move of `HEAD` or a branch. A commit id is absent if the ref did not exist. */
export const RefChange = Schema.Struct({
  /** `HEAD`, or a branch name. */
  ref: Schema.String,
  oldCommit: Schema.optional(Schema.String),
  newCommit: Schema.optional(Schema.String),
  /** Set if another writer was running a command at the time. */
  isUnattributed: Schema.optional(Schema.Boolean),
});
export type RefChange = typeof RefChange.Type;

/** The outcome of a turn's last `verifyCommand`. `blocked` means that a gate or a guard did not let it run. */
export const Verification = Schema.Struct({
  command: Schema.String,
  status: Schema.Literals(["passed", "failed", "blocked"]),
  attemptCount: Schema.Finite,
  exitCode: Schema.optional(Schema.Finite),
});
export type Verification = typeof Verification.Type;

/** A `path:line` in a report that does not exist on the disk. */
export const InvalidCitation = Schema.Struct({
  citation: Schema.String,
  /** The length of the file. Absent if there is no such file. */
  lineCount: Schema.optional(Schema.Finite),
});
export type InvalidCitation = typeof InvalidCitation.Type;

/** The observed effects of a turn. Paths are relative to the subagent's directory. Optional lists are never empty. */
export const Receipt = Schema.Struct({
  changed: Schema.Array(Schema.Struct({ path: Schema.String, change: ChangeKind })),
  /** Files that changed during one of its calls, and that someone else could have changed. */
  unattributed: Strings,
  /** Commands whose last run failed. */
  failedCommands: Schema.Array(Schema.Struct({ command: Schema.String, exitCode: Schema.Finite })),
  /** Why some changes could not be seen, and so cannot be undone. */
  blind: Schema.optional(Schema.String),
  /** Totals of `changed`. Absent in format version 1. */
  linesAdded: Schema.optional(Schema.Finite),
  linesRemoved: Schema.optional(Schema.Finite),
  /** The files of `changed` that are outside its write scope. */
  outOfScope: Schema.optional(Strings),
  /** The files of `changed` that are too large or unreadable, and cannot be undone. */
  notStored: Schema.optional(Strings),
  verification: Schema.optional(Verification),
  refChanges: Schema.optional(Schema.Array(RefChange)),
  refusedCommands: Schema.optional(Schema.Array(Schema.Struct({ command: Schema.String, reason: Schema.String }))),
});
export type Receipt = typeof Receipt.Type;

export const Worktree = Schema.Struct({
  /** The checkout that it was made from. */
  repo: Schema.String,
  path: Schema.String,
  branch: Schema.String,
  /** The commit that its work is compared with. */
  base: Schema.String,
  /** The commit that it started at, if that is not `base` but has the work of `earlierRunIds`. */
  start: Schema.optional(Schema.String),
  /** Whether `base` is a commit of the checkout's uncommitted work. */
  dirty: Schema.optional(Schema.Boolean),
  /** The branch that the checkout was on. */
  sourceBranch: Schema.optional(Schema.String),
  /** The runs whose work it started with, oldest first. */
  earlierRunIds: Schema.optional(Strings),
  /** Whether the checkout had uncommitted work, which the worktree lacks. */
  leftBehind: Schema.Boolean,
  /** Whether it holds any work, committed or not. */
  changed: Schema.Boolean,
  /** Why the last turn's work could not be committed. */
  commitError: Schema.optional(Schema.String),
  /** The work that the branch lacks: ignored files, nested repositories and submodules. */
  offBranchPaths: Schema.optional(Strings),
  /** The paths that the branch adds and the checkout ignores, which a merge could overwrite. */
  ignoredPaths: Schema.optional(Strings),
  /** What had become of its work when that was last checked. */
  state: Schema.optional(Schema.Literals(["notApplied", "applied", "merged", "discarded"])),
});
export type Worktree = typeof Worktree.Type;

/** The record of a run that continues in the worktree of the run `sourceId`. */
export const inheritWorktree = (sourceId: string, worktree: Worktree): Worktree => ({
  ...worktree,
  earlierRunIds: [...(worktree.earlierRunIds ?? []), sourceId],
});

export const Output = Schema.Struct({
  name: Schema.String,
  path: Schema.String,
  required: Schema.Boolean,
  exists: Schema.Boolean,
  /** Why a required `.json` file does not parse. */
  parseError: Schema.optional(Schema.String),
});
export type Output = typeof Output.Type;

/** A subagent and its latest turn. This is what the console shows, and what is stored. */
export const Run = Schema.Struct({
  subagentId: Schema.String,
  role: Schema.String,
  description: Schema.String,
  status: Status,
  /** Counts from 1. */
  turn: Schema.Finite,
  /** `provider/id`. */
  model: Schema.String,
  thinking: Schema.optional(ThinkingLevel),
  cwd: Schema.String,
  /** The parent's directory. */
  project: Schema.String,
  /** The parent's Pi session. Absent for the command line. */
  sessionId: Schema.optional(Schema.String),
  batchId: Schema.optional(Schema.String),
  runDir: Schema.String,
  /** Absent until the turn has settled, and if the report could not be saved. */
  reportPath: Schema.optional(Schema.String),
  /** Whether a follow-up can reach it. */
  reusable: Schema.Boolean,
  /** Set once no process holds its session and worktree. A follow-up then plans it again from its stored request. */
  released: Schema.optional(Schema.Boolean),
  /** Whether the parent has not yet read the result. */
  unread: Schema.Boolean,
  /** Milliseconds since the epoch. `createdAt` is the subagent's; the others are the turn's. */
  createdAt: Schema.Finite,
  startedAt: Schema.optional(Schema.Finite),
  endedAt: Schema.optional(Schema.Finite),
  /** The usage of this turn. */
  usage: Usage,
  /** The usage of all turns. */
  totalUsage: Usage,
  /** The turn's latest tool calls, a line each, oldest first. */
  toolCalls: Strings,
  toolCallCount: Schema.Finite,
  error: Schema.optional(Schema.String),
  /** What it asked, if its status is `needs_input`. */
  question: Schema.optional(Schema.String),
  /** The value that matched `outputSchema`. Only a completed turn has one. */
  structuredOutput: Schema.optional(Schema.Json),
  invalidCitations: Schema.optional(Schema.Array(InvalidCitation)),
  /** Set if a search report was written without a tool call. */
  isUngrounded: Schema.optional(Schema.Boolean),
  cancelledBy: Schema.optional(Canceller),
  /** The limit that made it wrap up or stop. */
  limit: Schema.optional(Limit),
  outputs: Schema.Array(Output),
  /** Set for research runs. */
  findingsPath: Schema.optional(Schema.String),
  receipt: Schema.optional(Receipt),
  worktree: Schema.optional(Worktree),
  /** Present while the turn waits for a provider. */
  wait: Schema.optional(ProviderWait),
  /** The turn's switches to fallback models. `model` is the latest. */
  modelSwitches: Schema.optional(Schema.Array(ModelSwitch)),
  /** How the turn's first worker exited, if the turn continued in another. */
  workerExit: Schema.optional(Schema.String),
  notes: Strings,
});
export type Run = typeof Run.Type;

/** The one result type: a run, and all the text of its turn so far. */
export const RunResult = Schema.Struct({ ...Run.fields, report: Schema.String });
export type RunResult = typeof RunResult.Type;

/** A subagent of this process, with the fields that are never stored. */
export interface LiveRun extends Run {
  /** Follow-ups that wait behind the current turn. */
  readonly queuedTurns: number;
  /** Whether its session is open in a worker. */
  readonly inMemory: boolean;
  /** When a finished batch task will be reclaimed. */
  readonly reclaimAt?: number | undefined;
}

export const isSubagentId = (text: string): boolean => /^[0-9a-f]{8}$/.test(text);

export const ZERO_USAGE: Usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, cost: 0 };

export const addUsage = (a: Usage, b: Usage): Usage => ({
  input: a.input + b.input,
  output: a.output + b.output,
  cacheRead: a.cacheRead + b.cacheRead,
  cacheWrite: a.cacheWrite + b.cacheWrite,
  cost: a.cost + b.cost,
});

const RUN_FIELDS = Object.keys(Run.fields) as ReadonlyArray<keyof Run>; // a struct's fields are its type's keys

/** Keeps only the stored fields of `run`: no report, no live state and no undefined value. */
export const toRunRecord = (run: Run): Run =>
  Object.fromEntries(RUN_FIELDS.filter((key) => run[key] !== undefined).map((key) => [key, run[key]])) as Run; // all of its keys

/** The fields that belong to one turn, as they are before it starts. */
export const NEW_TURN = {
  status: "queued",
  usage: ZERO_USAGE,
  toolCalls: [],
  toolCallCount: 0,
  outputs: [],
  startedAt: undefined,
  endedAt: undefined,
  error: undefined,
  question: undefined,
  structuredOutput: undefined,
  invalidCitations: undefined,
  isUngrounded: undefined,
  cancelledBy: undefined,
  limit: undefined,
  wait: undefined,
  modelSwitches: undefined,
  workerExit: undefined,
  receipt: undefined,
  reportPath: undefined,
  reclaimAt: undefined,
} as const satisfies Partial<LiveRun>;
