// The parameters of the tools. Every character of a description costs tokens in each of the parent's requests.
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import * as Struct from "effect/Struct";
import { Batch, DEFAULT_CONCURRENCY, MAX_CONCURRENCY } from "../Batch.ts";
import { removeBlankValues } from "../../shared/BlankValues.ts";
import { ChangeDiff, DiffFile, RestoreAction, RestoreResult } from "../changes/ChangeResults.ts";
import { normalizeArguments } from "../../shared/LooseArguments.ts";
import { PositiveNumber } from "../config/Limits.ts";
import { decodeArguments, quoteValue } from "../Decode.ts";
import { getErrorMessage, refuse, Refused } from "../Errors.ts";
import { toJsonSchema } from "../Json.ts";
import { ThinkingLevel } from "../roles/Role.ts";
import { RunResult, Run } from "../Run.ts";
import { Strings } from "../Strings.ts";
import { DiscardResult } from "../worktrees/DiscardResult.ts";
import type { ToolName } from "../../shared/ToolNames.ts";

const { optionalKey } = Schema;
const describeString = (description: string): Schema.String => Schema.String.annotate({ description });

export const MAX_WAIT_IDS = 20;
export const DEFAULT_WAIT_MS = 30_000;
export const MAX_WAIT_MS = 600_000;

export const Isolation = Schema.Literals(["none", "worktree", "worktree-dirty"]);
export type Isolation = typeof Isolation.Type;

export const Spawn = Schema.Struct({
  prompt: Schema.String,
  description: optionalKey(describeString("3-8 word label")),
  role: optionalKey(describeString("Default explore")),
  cwd: optionalKey(Schema.String),
  background: optionalKey(Schema.Boolean),
  relevantFiles: optionalKey(Strings),
  constraints: optionalKey(Strings),
  expectedOutput: optionalKey(Schema.String),
  model: optionalKey(describeString("provider/id or alias, optionally :high")),
  outputSchema: optionalKey(describeString("JSON Schema of the answer")),
  verifyCommand: optionalKey(describeString("Shell check that must pass at the end")),
  resumeFrom: optionalKey(describeString('Start from the transcript of an ended subagentId, or "parent"')),
  isolation: optionalKey(Isolation),
});
export type Spawn = typeof Spawn.Type;

export const RepoSearch = Schema.Struct({ task: Schema.String });

export const FollowUp = Schema.Struct({
  subagentId: Schema.String,
  task: Schema.String,
  steer: optionalKey(Schema.Boolean),
  background: optionalKey(Schema.Boolean),
});

export const Wait = Schema.Struct({
  subagentIds: Strings,
  mode: optionalKey(Schema.Literals(["wait_all", "wait_any"])),
  timeoutMs: optionalKey(Schema.Finite),
});

export const ById = Schema.Struct({ subagentId: Schema.String });

export const Output = Schema.Struct({ subagentId: optionalKey(Schema.String) });

export const ChangesCall = Schema.Struct({
  subagentId: Schema.String,
  action: Schema.Literals(["diff", ...RestoreAction.literals, "discard"]),
  paths: optionalKey(Strings),
});

export const ClaimedTask = Schema.Struct({
  id: Schema.String,
  kind: optionalKey(Schema.Literals(["implementation", "research"])),
  task: Schema.String,
  paths: Strings,
  role: optionalKey(Schema.String),
  model: optionalKey(Schema.String),
});
export type ClaimedTask = typeof ClaimedTask.Type;

export const MultiTask = Schema.Struct({
  action: Schema.Literals(["run", "start", "status", "collect", "cancel", "retry"]),
  tasks: optionalKey(Schema.Array(ClaimedTask)),
  batchId: optionalKey(Schema.String),
  maxConcurrency: optionalKey(
    Schema.Finite.annotate({ description: `1-${MAX_CONCURRENCY}, default ${DEFAULT_CONCURRENCY}` }),
  ),
  model: optionalKey(Schema.String),
});

export const Step = Schema.Struct({
  agent: Schema.String,
  task: Schema.String,
  cwd: optionalKey(Schema.String),
  model: optionalKey(Schema.String),
});

const subagentFields = {
  isolation: optionalKey(Isolation),
  agent: optionalKey(Schema.String),
  task: optionalKey(Schema.String),
  tasks: optionalKey(Schema.Array(Step)),
  chain: optionalKey(Schema.Array(Step)),
  cwd: optionalKey(Schema.String),
};
const Subagent = Schema.Struct({
  ...subagentFields,
  input: optionalKey(describeString("JSON object: model, thinkingOverride")),
});
/** A `subagent` call with its `input` merged in. */
export const MergedSubagent = Schema.Struct({
  ...subagentFields,
  model: optionalKey(Schema.String),
  thinkingOverride: optionalKey(ThinkingLevel),
});

const researchFields = {
  task: Schema.String,
  findingsPath: optionalKey(Schema.String),
  cwd: optionalKey(Schema.String),
};
const Research = Schema.Struct({
  ...researchFields,
  input: optionalKey(describeString("JSON object: model, maxWallClockMs")),
});
/** A `research` call with its `input` merged in. */
export const MergedResearch = Schema.Struct({
  ...researchFields,
  model: optionalKey(Schema.String),
  maxWallClockMs: optionalKey(PositiveNumber),
});

export const WaitResult = Schema.Struct({ runs: Schema.Array(Run), timedOut: Schema.Boolean });
export type WaitResult = typeof WaitResult.Type;

export interface Tool {
  readonly label: string;
  readonly description: string;
  readonly parameters: Schema.Decoder<unknown>;
  readonly output: Schema.Decoder<unknown>;
}

export const TOOLS: Readonly<Record<ToolName, Tool>> = {
  spawn_subagent: {
    label: "Subagent",
    description:
      "The default way to delegate: give a subagent one task, get its report. It cannot see this conversation, so write a complete prompt. background returns at once; a notice follows.",
    parameters: Spawn,
    output: RunResult,
  },
  repo_search: {
    label: "Repo search",
    description:
      "Broad read-only search of this repository (5+ files), with file:line evidence. Not for one grep, or the web.",
    parameters: RepoSearch,
    output: RunResult,
  },
  subagent_followup: {
    label: "Follow-up",
    description:
      "Continue or answer a Reusable subagentId, or give it a related task. Not for reviewing its own work. steer adds it to the running turn.",
    parameters: FollowUp,
    output: RunResult,
  },
  subagent_wait: {
    label: "Wait",
    description: "Wait for background subagents if blocked without them (default 30 s, max 600 s). Gives states only.",
    parameters: Wait,
    output: WaitResult,
  },
  subagent_output: {
    label: "Output",
    description: "Read a background subagent's report, or its progress. No id lists all. Do not poll.",
    parameters: Output,
    output: Schema.Struct({ ...RunResult.fields, runs: WaitResult.fields.runs }).mapFields(Struct.map(optionalKey)),
  },
  subagent_cancel: {
    label: "Cancel",
    description: "Stop a subagent that is no longer needed.",
    parameters: ById,
    output: RunResult,
  },
  subagent_changes: {
    label: "Changes",
    description:
      "Diff, undo or apply the file changes of a subagent or batch, and nobody else's. discard removes a worktree.",
    parameters: ChangesCall,
    output: Schema.Struct({
      ...ChangeDiff.fields,
      ...RestoreResult.fields,
      ...DiscardResult.fields,
      action: ChangesCall.fields.action,
      files: Schema.Array(Schema.Struct(Struct.pick(DiffFile.fields, ["path", "change"]))),
    }).mapFields(Struct.map(optionalKey)),
  },
  multi_task: {
    label: "Batch",
    description:
      "For parallel edits in one checkout: up to 8 independent tasks, each writing only its own paths, which must not overlap. research tasks only read. run waits; start returns a batchId to collect after its notice.",
    parameters: MultiTask,
    output: Batch,
  },
  subagent: {
    label: "Subagents",
    description:
      'Run roles and wait, as when a skill says "spawn sub-agents in parallel". One mode: agent (a role) + task; tasks (parallel, max 8); or chain ({previous} is the last report).',
    parameters: Subagent,
    output: Schema.Struct({ ...RunResult.fields, ...Batch.fields }).mapFields(Struct.map(optionalKey)),
  },
  research: {
    label: "Research",
    description:
      'Background research in outside sources, as when a skill says "fire the research subagents". Saves cited findings to a file; a notice follows.',
    parameters: Research,
    output: RunResult,
  },
};

/** Decodes a call. A blank or zero optional field counts as absent, and an unknown field is an error. */
export const decodeCall = <A>(
  schema: Schema.Decoder<A>,
  input: unknown,
  requiredKeys: ReadonlyArray<string> = ["prompt", "task", "subagentId", "subagentIds"],
): Result.Result<A, Refused> =>
  Result.try({
    try: () => normalizeArguments(input, toJsonSchema(schema)),
    catch: (cause) => new Refused({ problem: getErrorMessage(cause), fix: "Nothing was started." }),
  }).pipe(Result.flatMap((call) => decodeArguments(schema, removeBlankValues(call, requiredKeys))));

const decodeInputField = Schema.decodeUnknownResult(
  Schema.fromJsonString(Schema.Record(Schema.String, Schema.Unknown)),
);

/** Decodes a call whose `input` holds more fields as JSON. Direct fields take precedence. */
export const decodeMergedCall = <A>(
  schema: Schema.Decoder<A>,
  { input, ...directFields }: Readonly<Record<string, unknown>>,
  requiredKeys: ReadonlyArray<string>,
): Result.Result<A, Refused> =>
  Result.match(decodeInputField(input ?? "{}"), {
    onFailure: () =>
      refuse(`The field input is not a JSON object: ${quoteValue(input)}.`, 'Write it like {"model": "provider/id"}.'),
    onSuccess: (inputFields) => decodeCall(schema, { ...inputFields, ...directFields }, requiredKeys),
  });
