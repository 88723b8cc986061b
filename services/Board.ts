import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Queue from "effect/Queue";
import type * as Scope from "effect/Scope";
import type { LiveRun } from "../src/domain/Run.ts";

/** A projection of the state of every subagent that this process started. Reads are synchronous, for renderers. */
export class Board extends Context.Service<
  Board,
  {
    readonly get: (subagentId: string) => LiveRun | undefined;
    /** Oldest first. */
    readonly all: () => Iterable<LiveRun>;
    /** Every state from now on, in order, until the scope closes. */
    readonly subscribe: Effect.Effect<Queue.Dequeue<LiveRun>, never, Scope.Scope>;
    /** Forgets a terminated subagent, after its stored run was removed. */
    readonly remove: (subagentId: string) => Effect.Effect<void>;
  }
>()("ming/Board") {}
