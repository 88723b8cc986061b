import * as Context from "effect/Context";
import * as Data from "effect/Data";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { ObservedChange } from "../src/domain/changes/Attribution.ts";
import type { FileVersion } from "../src/domain/changes/FileEdit.ts";
import type { RefChange } from "../src/domain/Run.ts";

export class CheckpointFailed extends Data.TaggedError("CheckpointFailed")<{ readonly message: string }> {}

/** The differences from the previous checkpoint. The first checkpoint has none. All paths are absolute. */
export interface Checkpoint {
  readonly changes: ReadonlyArray<ObservedChange>;
  readonly refChanges: ReadonlyArray<RefChange>;
  readonly fileCount: number;
  /** Only the tracked files in these directories are covered. */
  readonly ignoredDirectories: ReadonlyArray<string>;
}

/** The stored content of one checkout. */
export interface CheckpointStore {
  /** Must not run concurrently with itself. After a failure, the next checkpoint is a first one. */
  readonly takeCheckpoint: Effect.Effect<Checkpoint, CheckpointFailed>;
  /** Stores one file, inside the checkout or not, without starting Git. */
  readonly captureFile: (path: string) => Effect.Effect<FileVersion | undefined>;
  /** The subset of `paths` that Git ignores and does not track. */
  readonly findIgnoredPaths: (paths: ReadonlyArray<string>) => Effect.Effect<ReadonlySet<string>, CheckpointFailed>;
  /** Copies blobs to a Git object directory. Returns the ids of those that no longer exist. */
  readonly exportObjects: (
    objectIds: ReadonlyArray<string>,
    objectDirectory: string,
  ) => Effect.Effect<ReadonlySet<string>, CheckpointFailed>;
}

/** Stores the content of checkouts in private Git directories, which processes share. It never writes to a checkout. */
export class Checkpoints extends Context.Service<
  Checkpoints,
  {
    /** `root` is a real path. It need not be a Git repository. */
    readonly openStore: (root: string) => Effect.Effect<CheckpointStore, never, Scope.Scope>;
    /** Spares the first checkpoint of `root` the hashing. Only Git's checkout may have written its files and its index. */
    readonly seedStore: (root: string) => Effect.Effect<void>;
    /** Removes the stores whose checkout no longer exists, or that have not been used for `minutes`. */
    readonly pruneStores: (minutes: number) => Effect.Effect<void>;
  }
>()("ming/Checkpoints") {}
