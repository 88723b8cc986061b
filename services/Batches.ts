import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { Batch } from "../src/domain/Batch.ts";
import type { ClaimedTask } from "../src/domain/tools/ToolSchemas.ts";
import type { CallError } from "../src/domain/Errors.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import type { Job } from "./Subagents.ts";

export interface ClaimedBatchOptions {
  readonly concurrency?: number | undefined;
  /** For implementation tasks only. */
  readonly model?: string | undefined;
  /** Whether a notice follows. */
  readonly background?: boolean | undefined;
}

/** Runs several subagents as one job. Every task is checked before any starts; a refusal names the task. */
export class Batches extends Context.Service<
  Batches,
  {
    /** Independent tasks, each holding its paths. One failure does not stop the rest. */
    readonly claimed: (
      tasks: ReadonlyArray<ClaimedTask>,
      options: ClaimedBatchOptions,
    ) => Effect.Effect<Job<Batch>, CallError>;
    readonly parallel: (requests: ReadonlyArray<SpawnRequest>) => Effect.Effect<Job<Batch>, CallError>;
    /** `{previous}` in a prompt is the last step's whole report. Stops at the first step that does not complete. */
    readonly chain: (requests: ReadonlyArray<SpawnRequest>) => Effect.Effect<Job<Batch>, CallError>;
    /** A batch of this conversation, running or stored. The job of a stored one only returns its current state. */
    readonly find: (batchId: string) => Effect.Effect<Job<Batch>, CallError>;
    /** Runs what did not complete, under the same `batchId`. A reusable subagent continues; any other is replaced. */
    readonly retry: (batchId: string) => Effect.Effect<Job<Batch>, CallError>;
    /** The batch's current state. Collecting a settled batch withdraws its notice, and marks its tasks as read. */
    readonly collect: (batchId: string) => Effect.Effect<Batch, CallError>;
  }
>()("ming/Batches") {}
