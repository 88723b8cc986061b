// What a plan takes over from an earlier run, and what it must say about the differences.
import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import * as Result from "effect/Result";
import type { Continuation } from "../../services/SpawnPlanner.ts";
import { type CallError, Refused } from "../../src/domain/Errors.ts";
import { formatResumeCall } from "../../src/domain/format/Continuation.ts";
import type { ExecutionProfile } from "../../src/domain/policy/ExecutionProfile.ts";
import { formatModelName } from "../../src/domain/policy/Models.ts";
import type { Run } from "../../src/domain/Run.ts";
import type { SpawnRequest } from "../../src/domain/SpawnRequest.ts";
import { formatList } from "../../src/shared/Text.ts";
import { resolveSourceCwd } from "./RequestPaths.ts";

const MAX_LISTED_TOOLS = 12;

/** The stored `request` with the directory that `run` had. The planner takes a worktree over from `run` itself. */
export const pinDirectory = Effect.fnUntraced(function* (
  request: SpawnRequest,
  run: Run,
): Effect.fn.Return<SpawnRequest, Refused, FileSystem> {
  if (run.worktree) return { ...request, cwd: undefined, worktree: undefined };
  const fix = `Restore it, or add a cwd to this call: ${formatResumeCall(run)}`;
  const cwd = yield* Effect.mapError(
    resolveSourceCwd(run, run.project),
    ({ problem }) => new Refused({ problem, fix }),
  );
  return { ...request, cwd };
});

/** Keeps the model that `run` started on, which the parent or the configuration may no longer select, while it is available. */
export const resolveWithSameModel = Effect.fnUntraced(function* (
  resolveProfile: (request: SpawnRequest) => Effect.Effect<ExecutionProfile, CallError>,
  storedRequest: SpawnRequest,
  run: Run,
) {
  const model = run.modelSwitches?.[0]?.from ?? run.model;
  // The thinking level of a fallback is its own.
  const request = { ...storedRequest, ...(model === run.model && { thinking: run.thinking }), managed: true };
  const current = yield* Effect.result(resolveProfile(request));
  const hasSameModel = (profile: ExecutionProfile): boolean => formatModelName(profile.model) === model;
  if (Result.isSuccess(current) && hasSameModel(current.success)) return current.success;
  // A name that no model has exactly can match another model.
  const pinned = yield* Effect.result(resolveProfile({ ...request, model }));
  if (Result.isSuccess(pinned) && hasSameModel(pinned.success)) return pinned.success;
  const profile = yield* Effect.fromResult(current);
  const note = `Its model ${model} is not available, so it continues on ${formatModelName(profile.model)}.`;
  return { ...profile, notes: [...profile.notes, note] };
});

const formatLostTools = (previousTools: ReadonlyArray<string>, { tools }: ExecutionProfile): string | undefined => {
  const lostTools = previousTools.filter((name) => !tools.includes(name));
  return lostTools.length === 0 ? undefined : formatList(lostTools, MAX_LISTED_TOOLS);
};

export const getResumeNotes = (
  source: Run,
  sourceTools: ReadonlyArray<string>,
  profile: ExecutionProfile,
): Array<string> => {
  const lostTools = formatLostTools(sourceTools, profile);
  if (lostTools === undefined) return [];
  const fix = source.role === profile.role.name ? "" : ` To keep them, resume with role: "${source.role}".`;
  return [`The role "${profile.role.name}" lacks tools that subagent ${source.subagentId} had: ${lostTools}.${fix}`];
};

export const getContinuationNotes = ({ tools, hasStarted }: Continuation, profile: ExecutionProfile): Array<string> => {
  const lostTools = formatLostTools(tools, profile);
  return [
    ...(lostTools === undefined ? [] : [`It no longer has these tools: ${lostTools}.`]),
    ...(hasStarted ? [] : ["It had no transcript, so it started from its original prompt."]),
  ];
};
