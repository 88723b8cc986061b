// The state in which an actor starts: the first turn of a new subagent, or the next turn of a released one.
import type { SpawnPlan } from "../../services/SpawnPlanner.ts";
import { formatModelName } from "../../src/domain/policy/Models.ts";
import { type LiveRun, NEW_TURN, ZERO_USAGE } from "../../src/domain/Run.ts";
import { makeInitialState, type SubagentState } from "../../src/domain/SubagentState.ts";
import { renderTaskPrompt } from "../../src/domain/TaskPrompt.ts";
import type { BatchMembership } from "./SubagentContext.ts";

const FINISH_PROMPT = "Your last turn did not complete. Continue from where you stopped, and finish the task.";

type StartFields = Pick<LiveRun, "project" | "runDir" | "unread" | "createdAt">;

const makeRun = (plan: SpawnPlan, membership: BatchMembership | undefined, fields: StartFields): LiveRun => {
  const { continuation, profile } = plan;
  const history = continuation?.run ?? {
    description: plan.description,
    sessionId: plan.sessionId,
    batchId: membership?.batchId,
    totalUsage: ZERO_USAGE,
  };
  return {
    ...history,
    ...NEW_TURN,
    ...fields,
    subagentId: plan.subagentId,
    role: profile.role.name,
    model: formatModelName(profile.model),
    thinking: profile.thinking,
    cwd: plan.cwd,
    findingsPath: plan.research?.findingsPath,
    worktree: plan.worktree,
    notes: plan.notes,
    createdAt: continuation?.run.createdAt ?? fields.createdAt,
    turn: continuation?.turnNumber ?? 1,
    reusable: profile.reusable,
    released: undefined,
    queuedTurns: 0,
    inMemory: false,
  };
};

const renderPrompt = (plan: SpawnPlan, membership: BatchMembership | undefined): string => {
  const { continuation, outputs, request, worktree } = plan;
  if (continuation?.hasStarted) {
    return continuation.message ?? FINISH_PROMPT;
  }
  const claim = membership?.heldClaim?.claim ?? continuation?.claim;
  const taskPrompt = renderTaskPrompt(request, { outputs, worktree, claim, contract: plan.profile.contract });
  return continuation?.message === undefined ? taskPrompt : `${taskPrompt}\n\nFollow-up:\n${continuation.message}`;
};

export const makeStartState = (
  plan: SpawnPlan,
  membership: BatchMembership | undefined,
  fields: StartFields,
): SubagentState => {
  const state = makeInitialState(makeRun(plan, membership, fields), renderPrompt(plan, membership), plan.history);
  // Findings that an earlier turn wrote still count as written.
  const hasFindings = plan.research !== undefined && plan.continuation?.run.outputs.some(({ exists }) => exists);
  return hasFindings ? { ...state, initialFindingsSize: 0 } : state;
};
