import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { Batch } from "../src/domain/Batch.ts";
import type { BatchRecord } from "../src/domain/BatchRecord.ts";
import type { BadFile, Refused } from "../src/domain/Errors.ts";

/** Batches on disk, of every conversation. A failed write is logged, and its content stays readable in this process. */
export class BatchStore extends Context.Service<
  BatchStore,
  {
    readonly saveRecord: (record: BatchRecord) => Effect.Effect<void>;
    readonly listIds: Effect.Effect<ReadonlyArray<string>>;
    /** Refuses a `batchId` that is malformed, unknown or expired. */
    readonly readRecord: (batchId: string) => Effect.Effect<BatchRecord, BadFile | Refused>;
    /** The batch with its reports. A task that had not completed shows its run's latest turn. */
    readonly loadBatch: (record: BatchRecord) => Effect.Effect<Batch>;
    /** Removes each of `batchIds` whose runs have all been removed. */
    readonly removeOrphans: (batchIds: Iterable<string>) => Effect.Effect<void>;
  }
>()("ming/BatchStore") {}
