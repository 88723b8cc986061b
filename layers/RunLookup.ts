import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { Board } from "../services/Board.ts";
import { ParentSession } from "../services/ParentSession.ts";
import { RunLookup } from "../services/RunLookup.ts";
import { RunStore } from "../services/RunStore.ts";
import { type BadFile, Refused } from "../src/domain/Errors.ts";
import type { LiveRun, Run } from "../src/domain/Run.ts";
import { findClosestMatches } from "../src/shared/ClosestMatches.ts";
import { truncateLine } from "../src/shared/Text.ts";

const fromStoredRun = (run: Run): LiveRun => ({ ...run, queuedTurns: 0, inMemory: false });

export const layer: Layer.Layer<RunLookup, never, Board | ParentSession | RunStore> = Layer.effect(
  RunLookup,
  Effect.gen(function* () {
    const board = yield* Board;
    const parentSession = yield* ParentSession;
    const store = yield* RunStore;

    const readRun = Effect.fnUntraced(function* (subagentId: string) {
      return board.get(subagentId) ?? fromStoredRun(yield* store.read(subagentId));
    });

    const refuseUnknownId = Effect.fnUntraced(function* (subagentId: string) {
      const knownIds = [...Array.from(board.all(), (run) => run.subagentId), ...(yield* store.ids)];
      const [closestId] = findClosestMatches(subagentId, knownIds);
      return yield* new Refused({
        problem: `No subagent has the id "${truncateLine(subagentId, 60)}".`,
        fix: closestId === undefined ? "Check the id." : `The nearest is ${closestId}.`,
      });
    });

    const findRun = (subagentId: string): Effect.Effect<LiveRun, BadFile | Refused> =>
      Effect.catchTag(readRun(subagentId), "Refused", () => refuseUnknownId(subagentId));

    const findConversationRun = Effect.fnUntraced(function* (subagentId: string) {
      const run = yield* readRun(subagentId);
      if (board.get(subagentId) !== undefined || parentSession.ownsRun(run)) return run;
      return yield* new Refused({
        problem: `Subagent ${subagentId} belongs to another conversation.`,
        fix: `Reopen that conversation, or read the report with: ming show ${subagentId}`,
      });
    });

    const listRuns = Effect.map(store.list, ({ runs }) => {
      const storedRuns = runs.filter((run) => board.get(run.subagentId) === undefined).map(fromStoredRun);
      return [...Array.from(board.all()).toReversed(), ...storedRuns].toSorted((a, b) => b.createdAt - a.createdAt);
    });

    const listConversationRuns = Effect.map(listRuns, (runs) => runs.filter(parentSession.ownsRun));

    return RunLookup.of({ findRun, findConversationRun, listRuns, listConversationRuns });
  }),
);
