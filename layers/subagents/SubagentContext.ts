// What the actor, its turns and its session share.
import type * as Deferred from "effect/Deferred";
import type * as Effect from "effect/Effect";
import type * as Latch from "effect/Latch";
import type * as Ref from "effect/Ref";
import type * as Scope from "effect/Scope";
import type * as Semaphore from "effect/Semaphore";
import type { Writer, WriterTurn } from "../../services/Changes.ts";
import type { SpawnPlan } from "../../services/SpawnPlanner.ts";
import type { Claim } from "../../src/domain/Claim.ts";
import type { Refused } from "../../src/domain/Errors.ts";
import type { SubagentEvent, SubagentState } from "../../src/domain/SubagentState.ts";

/** What a batch adds to a subagent. It holds no closure, which would retain the prompts of the whole batch. */
export interface BatchMembership {
  readonly batchId: string;
  /** The batch's concurrency limit. The first turn takes a permit before its slot. */
  readonly concurrencyLimit?: Semaphore.Semaphore | undefined;
  /** The batch has acquired `claim` in `scope`, which the first turn closes. Each follow-up acquires it again. */
  readonly heldClaim?: { readonly claim: Claim; readonly scope: Scope.Closeable } | undefined;
  /** If set, the subagent terminates once it has been idle for `IDLE_TIMEOUT_MS` after this latch opened. */
  readonly batchEnded?: Latch.Latch | undefined;
}

/** Fixed for the subagent's lifetime. The first prompt and the history can be megabytes, so only the state has them. */
export interface SubagentConfig extends Omit<SpawnPlan, "request" | "history" | "continuation"> {
  readonly membership: BatchMembership | undefined;
  readonly claim: Claim | undefined;
  /** Undefined if the subagent can neither write nor run commands. */
  readonly writer: Writer | undefined;
}

export type WorktreeSetup = Deferred.Deferred<ReadonlyArray<string>, Refused>;

export interface SubagentContext {
  readonly config: SubagentConfig;
  readonly getState: () => SubagentState;
  /** Applies `event` atomically, and returns the state that it was applied to. */
  readonly dispatch: (event: SubagentEvent) => Effect.Effect<SubagentState>;
  /** The setup of the current turn's worktree. Its value is the notes on missing files. */
  readonly worktreeSetup: Ref.Ref<WorktreeSetup | undefined>;
  /** The change tracking of the current turn. */
  readonly writerTurn: Ref.Ref<WriterTurn | undefined>;
}
