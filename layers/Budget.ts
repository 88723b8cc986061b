import * as Effect from "effect/Effect";
import * as Latch from "effect/Latch";
import * as Layer from "effect/Layer";
import { Budget } from "../services/Budget.ts";
import { Config } from "../services/Config.ts";
import { ParentSession } from "../services/ParentSession.ts";
import { Trust } from "../services/Trust.ts";
import { Refused } from "../src/domain/Errors.ts";

/** Absorbs the rounding error of a sum of costs. */
const COST_TOLERANCE_USD = 1e-9;

const make = Effect.gen(function* () {
  const config = yield* Config;
  const parentSession = yield* ParentSession;
  const trust = yield* Trust;
  const spent = yield* Latch.make();
  let spentUsd = parentSession.earlierCostUsd ?? 0;
  let budgetUsd = Infinity;

  const updateLatch = Effect.suspend(() => (spentUsd + COST_TOLERANCE_USD >= budgetUsd ? spent.open : spent.close));

  const loadBudget = Effect.gen(function* () {
    const parent = yield* parentSession.getParent;
    const { trusted } = yield* trust.decideTrust(parent.trust);
    budgetUsd = (yield* config.loadSettings(trusted)).budgetUsd ?? Infinity;
  }).pipe(Effect.ignore({ log: "Warn", message: "subagents.budgetUsd could not be read, so its last value applies" }));

  return Budget.of({
    awaitSpent: spent.await,
    recordCost: Effect.fnUntraced(function* (costUsd) {
      spentUsd += costUsd;
      yield* updateLatch;
    }),
    checkBudget: Effect.gen(function* () {
      yield* loadBudget;
      yield* updateLatch;
      if (!spent.isOpen()) return;
      return yield* new Refused({
        problem: `The subagents of this conversation have cost $${spentUsd.toFixed(4)}, which reaches subagents.budgetUsd (${budgetUsd}).`,
        fix: "Continue without subagents, or ask the user to raise subagents.budgetUsd in ming-core.json.",
      });
    }),
  });
});

export const layer: Layer.Layer<Budget, never, Config | ParentSession | Trust> = Layer.effect(Budget, make);
