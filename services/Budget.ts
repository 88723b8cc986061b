import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { Refused } from "../src/domain/Errors.ts";

/** The cost of all subagents of the conversation, against `subagents.budgetUsd`. */
export class Budget extends Context.Service<
  Budget,
  {
    readonly recordCost: (costUsd: number) => Effect.Effect<void>;
    /** Refuses new work once the budget is spent. It reads the configuration again, so a raised budget applies. */
    readonly checkBudget: Effect.Effect<void, Refused>;
    /** Never completes if no budget is set. */
    readonly awaitSpent: Effect.Effect<void>;
  }
>()("ming/Budget") {}
