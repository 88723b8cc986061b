import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { BadFile, Refused } from "../src/domain/Errors.ts";
import type { RunResult, Run } from "../src/domain/Run.ts";
import type { StoredRequest } from "../src/domain/StoredRequest.ts";

export interface RunFiles {
  readonly dir: string;
  /** A Pi session file, written by the worker. */
  readonly transcript: string;
  readonly outputs: string;
}

/** The process that last recorded a run. */
export interface OwnerInfo {
  readonly pid: number;
  readonly host: string;
  /** Absent for a version that has no control channel. */
  readonly channelId?: string | undefined;
}

export interface Listing {
  /** Newest first. */
  readonly runs: ReadonlyArray<Run>;
  readonly damaged: ReadonlyArray<{ readonly subagentId: string; readonly error: BadFile }>;
}

/**
 * Runs on disk, in a directory that several processes share. A run whose process died before it settled reads as failed.
 * Writing never fails: a run that cannot be saved continues, with a note.
 */
export class RunStore extends Context.Service<
  RunStore,
  {
    /** Names the control channel of this runtime in each record that it writes. */
    readonly channelId: string;
    /** Undefined if the process has exited, or the run cannot be read. */
    readonly findLiveOwner: (subagentId: string) => Effect.Effect<OwnerInfo | undefined>;
    /** An id that no stored run has. */
    readonly newId: Effect.Effect<string>;
    readonly files: (subagentId: string) => RunFiles;
    /** Records a run as this process's. */
    readonly save: (run: Run) => Effect.Effect<void>;
    /** Records the state that `getRun` returns at the time of the write, unless that turn is not stored as running. */
    readonly saveProgress: (getRun: () => Run | undefined) => Effect.Effect<void>;
    /**
     * Records a settled turn with its report. The result has `reportPath`, or a note with the write error: then the
     * report stays in memory, and the write is retried when the layer closes.
     */
    readonly settle: (result: RunResult) => Effect.Effect<RunResult>;
    /** Changes `fields` of a stored run, and keeps its owner. */
    readonly update: (subagentId: string, fields: Partial<Pick<Run, "unread" | "reusable">>) => Effect.Effect<void>;
    readonly saveRequest: (subagentId: string, storedRequest: StoredRequest) => Effect.Effect<void>;
    /** For format version 1 it is reconstructed from the transcript, and undefined if `run` never started. */
    readonly readRequest: (run: Run) => Effect.Effect<StoredRequest | undefined, BadFile>;
    /** Whether the transcript has the first prompt of `run`. */
    readonly hasStarted: (run: Run) => Effect.Effect<boolean>;
    /** Refuses a `subagentId` that is malformed, unknown or expired. */
    readonly read: (subagentId: string) => Effect.Effect<Run, Refused | BadFile>;
    /** The latest turn's report or, if there is none, the turn's text in the transcript. */
    readonly report: (run: Run) => Effect.Effect<string>;
    /** Every stored id, without reading any run. */
    readonly ids: Effect.Effect<ReadonlyArray<string>>;
    readonly list: Effect.Effect<Listing>;
    /** Ids of the runs whose directories have not changed for `minutes`. Some may be live. */
    readonly expired: (minutes: number) => Effect.Effect<ReadonlyArray<string>>;
    /** Refuses a live run, and a run in a newer format. With `dryRun`, it only checks. */
    readonly remove: (subagentId: string, options?: { readonly dryRun?: boolean }) => Effect.Effect<void, Refused>;
  }
>()("ming/RunStore") {}
