// Holds a turn's tool calls until the parent has filled the session's worktree.
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import type * as Latch from "effect/Latch";
import type * as Scope from "effect/Scope";
import { WorkerContext } from "../WorkerContext.ts";
import type { Guard } from "./Guard.ts";

type Readiness = { readonly notes: ReadonlyArray<string> } | { readonly problem: string };

export const makeWorktreeGate = Effect.fnUntraced(function* (
  subagentId: string,
  aborted: Latch.Latch,
): Effect.fn.Return<Guard, never, WorkerContext | Scope.Scope> {
  const { parent } = yield* WorkerContext;
  const runPromise = yield* FiberSet.makeRuntimePromise();
  const requestReadiness = parent.AwaitWorktree({ subagentId }).pipe(
    Effect.match({
      onSuccess: (notes): Readiness => ({ notes }),
      onFailure: ({ message }): Readiness => ({ problem: message }),
    }),
    Effect.raceFirst(Effect.as(aborted.await, { problem: "The turn was aborted." })),
  );
  let readiness: Promise<Readiness> | undefined;
  let areNotesSent = false;
  const awaitReadiness = (): Promise<Readiness> => (readiness ??= runPromise(requestReadiness));

  return {
    startTurn: () => {
      readiness = undefined;
      areNotesSent = false;
    },
    // Waiting here lets the gates of other extensions see the files too.
    startCall: async () => {
      await awaitReadiness();
    },
    call: async () => {
      const result = await awaitReadiness();
      return "problem" in result ? { block: true, reason: result.problem } : undefined;
    },
    result: async ({ content }) => {
      const result = await awaitReadiness();
      if (areNotesSent || "problem" in result || result.notes.length === 0) return undefined;
      areNotesSent = true;
      return { content: [...content, { type: "text", text: result.notes.join("\n") }] };
    },
  };
});
