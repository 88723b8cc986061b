// Chooses the role, the model and the kind of a `multi_task` task.
import * as Result from "effect/Result";
import { refuse, type Refused } from "../../src/domain/Errors.ts";
import type { ExecutionProfile } from "../../src/domain/policy/ExecutionProfile.ts";
import type { SpawnRequest } from "../../src/domain/SpawnRequest.ts";
import type { ClaimedTask } from "../../src/domain/tools/ToolSchemas.ts";
import { formatTaskName } from "./TaskClaims.ts";

/** `model` is the batch's, which a research task does not use. */
export const toTaskRequest = (task: ClaimedTask, { cwd, model }: Pick<SpawnRequest, "cwd" | "model">): SpawnRequest => {
  const request = { prompt: task.task, description: task.id, cwd };
  if (task.kind !== "research") return { ...request, role: task.role ?? "implement", model: task.model ?? model };
  const roleFields = task.role === undefined ? { purpose: { _tag: "Search" } as const } : { role: task.role };
  return { ...request, ...roleFields, model: task.model };
};

/** A task with a role and no kind is an implementation task if the role can write. */
export const resolveTaskKind = (
  task: ClaimedTask,
  { role, writes }: ExecutionProfile,
): Result.Result<NonNullable<ClaimedTask["kind"]>, Refused> => {
  const kind = task.kind ?? (task.role === undefined || writes ? "implementation" : "research");
  if (writes === (kind === "implementation")) return Result.succeed(kind);
  return writes
    ? refuse(
        `In ${formatTaskName(task)}, the role "${role.name}" can write files, and a research task only reads.`,
        "Use a read-only role, or leave kind out. Nothing was started.",
      )
    : refuse(
        `The role "${role.name}" in ${role.file} has neither edit nor write, so it cannot run an implementation task.`,
        `${task.role === undefined ? 'Give it "capability: all", or rename it.' : "Use another role, or leave kind out."} Nothing was started.`,
      );
};
