// Answers the requests that a subagent's session makes of its parent.
import * as Effect from "effect/Effect";
import * as Ref from "effect/Ref";
import { ParentSession } from "../../services/ParentSession.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { UserInterface } from "../../services/UserInterface.ts";
import type { SessionHandlers } from "../../services/WorkerPool.ts";
import { Refused } from "../../src/domain/Errors.ts";
import { Worktrees } from "../../services/Worktrees.ts";
import type { Access, Answer, Dialog } from "../../src/domain/WorkerProtocol.ts";
import { escapeControlCharacters } from "../../src/shared/Text.ts";
import type { SubagentContext } from "./SubagentContext.ts";
import { awaitWorktree } from "./TurnWorktree.ts";

export const makeSessionHandlers = Effect.fnUntraced(function* (context: SubagentContext) {
  const { config, writerTurn } = context;
  const parentSession = yield* ParentSession;
  const pathClaims = yield* PathClaims;
  const userInterface = yield* UserInterface;
  const worktrees = yield* Worktrees;

  const addLabel = (text: string): string =>
    escapeControlCharacters(
      `[subagent ${config.subagentId} · ${config.profile.role.name} · ${config.description}] ${text}`,
    );

  const ask = (dialog: Dialog): Effect.Effect<Answer> => {
    const title = addLabel(dialog.title);
    switch (dialog._tag) {
      case "Confirm":
        return userInterface.ask({ ...dialog, title, message: escapeControlCharacters(dialog.message) });
      case "Input": {
        const placeholder = dialog.placeholder && escapeControlCharacters(dialog.placeholder);
        return userInterface.ask({ ...dialog, title, placeholder });
      }
      case "Select":
        return Effect.map(
          userInterface.ask({ ...dialog, title, options: dialog.options.map(escapeControlCharacters) }),
          (answer) => dialog.options.find((option) => escapeControlCharacters(option) === answer) ?? null,
        );
    }
  };

  /** A read-only role takes follow-ups in any mode, so the mode may have changed since its memory was made writable. */
  const checkMemoryWritable = Effect.gen(function* () {
    const parent = yield* Effect.option(parentSession.getParent);
    if (parent._tag === "Some" && parent.value.mode === "build") return;
    return yield* new Refused({
      problem: "The memory file is read-only while the parent is not in build mode.",
      fix: "Continue without it.",
    });
  });

  const beginCall = Effect.fnUntraced(function* (callId: string, access: Access) {
    if (access._tag === "Write" && access.path === config.profile.role.writableMemory?.path) yield* checkMemoryWritable;
    if (access._tag === "Write") yield* pathClaims.checkWrite(access.path, config.claim);
    if (access._tag === "Write" && config.worktree) yield* worktrees.recordWrite(config.worktree, access.path);
    const turn = yield* Ref.get(writerTurn);
    if (turn) yield* turn.beginCall(callId, access);
  });

  return {
    ask,
    awaitWorktree: awaitWorktree(context),
    listClaimedPaths: Effect.map(pathClaims.listClaims, (claims) =>
      claims.flatMap((claim) => (claim.access === "write" && claim !== config.claim ? claim.paths : [])),
    ),
    prepareCall: Effect.flatMap(Ref.get(writerTurn), (turn) => turn?.prepareCall ?? Effect.void),
    beginCall,
    endCall: (callId, outcome) =>
      Effect.flatMap(Ref.get(writerTurn), (turn) => turn?.endCall(callId, outcome) ?? Effect.undefined),
    tell: (message, level) => userInterface.tell(addLabel(message), level),
    relayModelRequest: parentSession.relayModelRequest,
  } satisfies Omit<SessionHandlers, "admitRequest">;
});
