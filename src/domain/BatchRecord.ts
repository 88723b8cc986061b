import * as Schema from "effect/Schema";
import { Batch, Task } from "./Batch.ts";
import { Claim } from "./Claim.ts";
import { Run } from "./Run.ts";
import { SpawnRequest } from "./SpawnRequest.ts";

/** What a retry needs to start a task again. */
export const TaskDefinition = Schema.Struct({
  id: Task.fields.id,
  kind: Task.fields.kind,
  request: SpawnRequest,
  claim: Schema.optional(Claim),
});
export type TaskDefinition = typeof TaskDefinition.Type;

/** The stored form of a batch, a parallel run or a chain. The reports are in the directories of its runs. */
export const BatchRecord = Schema.Struct({
  batchId: Batch.fields.batchId,
  mode: Batch.fields.mode,
  sessionId: Run.fields.sessionId,
  concurrency: Schema.Int.check(Schema.isGreaterThan(0)),
  startedAt: Batch.fields.startedAt,
  tasks: Schema.Array(
    Schema.Struct({
      ...TaskDefinition.fields,
      /** No run has it if the task is a chain step that did not start. */
      subagentId: Schema.String,
      /** The task's run when the batch ended. */
      result: Schema.optional(Run),
    }),
  ),
  /** Absent if the process exited before the batch ended. */
  outcome: Schema.optional(
    Schema.Struct({ status: Batch.fields.status, unclaimedChanges: Batch.fields.unclaimedChanges }),
  ),
});
export type BatchRecord = typeof BatchRecord.Type;
