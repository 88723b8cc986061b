import { randomUUID } from "node:crypto";
import { dirname, join } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import * as Layer from "effect/Layer";
import { Capabilities } from "../services/Capabilities.ts";
import { ParentSession } from "../services/ParentSession.ts";
import { RunLookup } from "../services/RunLookup.ts";
import { RunStore } from "../services/RunStore.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { type Continuation, type SpawnPlan, SpawnPlanner } from "../services/SpawnPlanner.ts";
import { Worktrees } from "../services/Worktrees.ts";
import { RESEARCH_CAP_MS } from "../src/domain/config/Limits.ts";
import { type CallError, checkNotInSubagent, Refused } from "../src/domain/Errors.ts";
import type { ExecutionProfile } from "../src/domain/policy/ExecutionProfile.ts";
import { normalizeRoleName } from "../src/domain/roles/Role.ts";
import type { Run } from "../src/domain/Run.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import { checkTaskPrompt } from "../src/domain/TaskPrompt.ts";
import type { HistorySource } from "../src/domain/WorkerProtocol.ts";
import { isBusy } from "../src/shared/Activity.ts";
import { isInside, resolveRealPath } from "../src/shared/Paths.ts";
import { truncateLine } from "../src/shared/Text.ts";
import {
  getContinuationNotes,
  getResumeNotes,
  pinDirectory,
  resolveWithSameModel,
} from "./spawnPlanner/ContinuedRequest.ts";
import { resolveFindingsPath } from "./spawnPlanner/RequestPaths.ts";
import { planWorkspace, resolveBaseDirectory } from "./spawnPlanner/Workspace.ts";

type Dependencies =
  Capabilities | FileSystem.FileSystem | ParentSession | RunLookup | RunStore | RuntimePaths | Worktrees;

/** A resumed researcher continues in the findings file of `source`. */
const inheritFindingsPath = (request: SpawnRequest, source: Run | undefined): SpawnRequest =>
  source?.findingsPath !== undefined && normalizeRoleName(request.role ?? "") === "researcher"
    ? { ...request, purpose: { _tag: "Research", findingsPath: source.findingsPath } }
    : request;

export const layer: Layer.Layer<SpawnPlanner, never, Dependencies> = Layer.effect(
  SpawnPlanner,
  Effect.gen(function* () {
    const capabilities = yield* Capabilities;
    const fs = yield* FileSystem.FileSystem;
    const parentSession = yield* ParentSession;
    const runLookup = yield* RunLookup;
    const store = yield* RunStore;
    const { cwd: parentCwd, agentDir } = yield* RuntimePaths;
    const worktrees = yield* Worktrees;

    const isAccessible = (path: string): Effect.Effect<boolean> => Effect.isSuccess(fs.access(path));

    /** `source` is the resumed subagent, if `resumeFrom` names one. */
    const resolveHistory = Effect.fnUntraced(function* ({
      resumeFrom,
      prompt,
    }: SpawnRequest): Effect.fn.Return<{ readonly history: HistorySource; readonly source?: Run }, CallError> {
      if (resumeFrom === undefined) return { history: { _tag: "Empty" } };
      if (resumeFrom === "parent")
        return { history: { _tag: "Branch", ...(yield* parentSession.getBranch), taskPrompt: prompt } };
      const source = yield* runLookup.findConversationRun(resumeFrom);
      if (isBusy(source)) {
        return yield* new Refused({
          problem: `Subagent ${resumeFrom} is still running.`,
          fix: "Wait for it or cancel it, then resume from it.",
        });
      }
      const { transcript } = store.files(resumeFrom);
      if (!(yield* isAccessible(transcript))) {
        return yield* new Refused({
          problem: `Subagent ${resumeFrom} has no transcript at ${transcript}: it never started, or its run has expired.`,
          fix: "Start a new subagent without resumeFrom.",
        });
      }
      return { history: { _tag: "Fork", transcript }, source };
    });

    /** In its role, a task that did not complete keeps its schema and verification. An answer implies that role. */
    const inheritOpenTask = Effect.fnUntraced(function* (request: SpawnRequest, source: Run | undefined) {
      if (source === undefined || source.status === "completed") return request;
      const isAnswer = source.status === "needs_input";
      if (normalizeRoleName(request.role ?? (isAnswer ? source.role : "")) !== source.role) return request;
      const storedRequest = (yield* Effect.orElseSucceed(store.readRequest(source), () => undefined))?.request;
      return {
        ...request,
        role: source.role,
        model: request.model ?? (isAnswer ? storedRequest?.model : undefined),
        outputSchema: request.outputSchema ?? storedRequest?.outputSchema,
        verifyCommand: request.verifyCommand ?? storedRequest?.verifyCommand,
      };
    });

    /** `source` is the run whose directory the subagent takes over. */
    const resolveOrigin = Effect.fnUntraced(function* (input: SpawnRequest, continuation: Continuation | undefined) {
      const { history, source } = continuation?.hasStarted
        ? { history: { _tag: "Reopen" } as const, source: undefined }
        : yield* resolveHistory(input);
      const run = continuation?.run;
      return run === undefined
        ? { history, source, request: inheritFindingsPath(yield* inheritOpenTask(input, source), source) }
        : { history, source: run, request: yield* pinDirectory(input, run) };
    });

    const getOriginNotes = Effect.fnUntraced(function* (
      profile: ExecutionProfile,
      source: Run | undefined,
      continuation: Continuation | undefined,
    ) {
      if (continuation) return getContinuationNotes(continuation, profile);
      if (source === undefined) return [];
      const storedRequest = yield* Effect.orElseSucceed(store.readRequest(source), () => undefined);
      return getResumeNotes(source, storedRequest?.tools ?? [], profile);
    });

    const planResearch = Effect.fnUntraced(function* (
      { purpose, resumeFrom }: SpawnRequest,
      subagentId: string,
      cwd: string,
    ) {
      if (purpose?._tag !== "Research") return undefined;
      const defaultPath = join(agentDir, "research", `${subagentId}.md`);
      const findingsPath = yield* resolveFindingsPath(purpose.findingsPath ?? defaultPath, cwd);
      // A resumed researcher inherits the default path of an earlier run.
      const isInheritedDefault = resumeFrom !== undefined && dirname(findingsPath) === dirname(defaultPath);
      return {
        findingsPath,
        isDefaultPath: purpose.findingsPath === undefined || isInheritedDefault,
        capMs: Math.min(purpose.capMs ?? Infinity, RESEARCH_CAP_MS),
      };
    });

    const planSpawn = Effect.fnUntraced(
      function* (
        input: SpawnRequest,
        continuation?: Continuation,
      ): Effect.fn.Return<SpawnPlan, CallError, FileSystem.FileSystem | Worktrees> {
        yield* Effect.fromResult(checkNotInSubagent(process.env));
        yield* Effect.fromResult(checkTaskPrompt(input));
        const { history, source, request } = yield* resolveOrigin(input, continuation);
        const origin = { request, source, parentCwd, isContinuation: continuation !== undefined };
        const baseDirectory = yield* resolveBaseDirectory(origin);
        const context = yield* capabilities.rules(true);
        const profile = yield* continuation
          ? resolveWithSameModel((variant) => capabilities.resolve(context, variant), request, continuation.run)
          : capabilities.resolve(context, request);
        const subagentId = continuation?.run.subagentId ?? (yield* store.newId);

        const isRoleIsolated = profile.role.worktree;
        const { worktree, cwd, isInherited } = yield* planWorkspace(origin, {
          subagentId,
          baseDirectory,
          isRoleIsolated,
        });
        const research = yield* planResearch(request, subagentId, cwd);

        const { parent, settings, verdict } = context;
        const isInProject =
          isInside(resolveRealPath(baseDirectory), resolveRealPath(parentCwd)) ||
          (isInherited && source?.project === parentCwd);
        return {
          subagentId,
          piSessionId: continuation?.piSessionId ?? randomUUID(),
          description: truncateLine(request.description ?? request.prompt, 60),
          request,
          continuation,
          profile,
          cwd,
          history,
          worktree,
          worktreeSetupHook: settings.worktreeSetupHook,
          outputs: profile.role.outputs.map((output) => ({
            ...output,
            path: research?.findingsPath ?? join(store.files(subagentId).outputs, output.name),
          })),
          research,
          sessionId: parent.sessionId,
          // Pi's decision covers the parent's project, not a cwd outside it that the model chose.
          trusted: parent.trust === "yes" && isInProject,
          slots: settings.slots,
          notes: [
            ...(yield* getOriginNotes(profile, source, continuation)),
            ...profile.notes,
            ...settings.notes,
            ...(verdict.note === undefined ? [] : [verdict.note]),
          ],
        };
      },
      (planning) =>
        planning.pipe(Effect.provideService(FileSystem.FileSystem, fs), Effect.provideService(Worktrees, worktrees)),
    );

    return SpawnPlanner.of({ planSpawn });
  }),
);
