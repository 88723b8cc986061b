// What a worker tells its parent outside RPC, because it matters when the worker no longer serves requests.
import * as Schema from "effect/Schema";

/** A process that a worker spawned. On POSIX systems it leads a process group. Times are in epoch milliseconds. */
export const SpawnedCommand = Schema.Struct({
  pid: Schema.Int.check(Schema.isGreaterThan(1)),
  piSessionId: Schema.optional(Schema.String),
  startedAt: Schema.Finite,
  endedAt: Schema.optional(Schema.Finite),
});
export type SpawnedCommand = typeof SpawnedCommand.Type;

export const WorkerStatus = Schema.TaggedStruct("WorkerStatus", {
  /** The commands that may have live descendants. */
  commands: Schema.Array(SpawnedCommand),
  /** Whether its sessions are closed, so that only an OAuth refresh can delay its exit. */
  hasStopped: Schema.Boolean,
});
export type WorkerStatus = typeof WorkerStatus.Type;
