// Simulates writers in a temporary repository. Each write and command passes through the real Changes service.
import { join, resolve } from "node:path";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import { Changes, type Writer } from "../../services/Changes.ts";
import { RunStore } from "../../services/RunStore.ts";
import { NEW_TURN, type Receipt, type Run, ZERO_USAGE } from "../../src/domain/Run.ts";
import type { Access } from "../../src/domain/WorkerProtocol.ts";
import { useRepository } from "./repository.ts";
import { makeStoreLayer } from "./storeLayer.ts";
import { writeFiles, type Files } from "./fixture.ts";

/** A receipt as lines such as `modified a.txt`. */
export const summarizeReceipt = ({ changed, unattributed, blind }: Receipt) => [
  ...changed.map(({ change, path }) => `${change} ${path}`),
  ...unattributed.map((path) => `unattributed ${path}`),
  ...(blind === undefined ? [] : [`blind: ${blind}`]),
];

export const useChanges = (files?: Files) =>
  Effect.gen(function* () {
    const repository = useRepository(files);
    const { root, repo } = repository;
    const agentDir = join(root, "agent");
    const services = yield* Layer.build(makeStoreLayer({ cwd: repo, root, agentDir }));
    const changes = Context.get(services, Changes);
    const store = Context.get(services, RunStore);
    const turnCounts = new Map<string, number>();
    let [writerCount, callCount] = [0, 0];

    const makeWriter = (fields: Partial<Writer> = {}): Writer => ({
      subagentId: (0xa0000000 + ++writerCount).toString(16),
      cwd: repo,
      hasShell: true,
      ...fields,
    });
    const makeClaimingWriter = (path: string) =>
      makeWriter({ claim: { holder: path, access: "write", paths: [join(repo, path)] } });

    const beginTurn = (writer = makeWriter(), runFields: Partial<Run> = {}) =>
      Effect.gen(function* () {
        const { subagentId, cwd, worktree } = writer;
        const turnNumber = (turnCounts.get(subagentId) ?? 0) + 1;
        turnCounts.set(subagentId, turnNumber);
        const run: Run = {
          ...NEW_TURN,
          ...{ subagentId, cwd, worktree, role: "implement", description: "test", model: "test/model", project: repo },
          ...{ status: "running", turn: turnNumber, runDir: store.files(subagentId).dir, createdAt: writerCount },
          ...{ reusable: false, unread: false, totalUsage: ZERO_USAGE, notes: [] },
          ...runFields,
        };
        yield* store.save(run);
        const scope = yield* Scope.fork(yield* Effect.scope);
        const turn = yield* Scope.provide(changes.beginTurn(writer, turnNumber), scope);
        /** Begins a call, and returns the effect that ends it. */
        const beginCall = (access: Access) => {
          const callId = String(++callCount);
          return Effect.as(turn.beginCall(callId, access), (exitCode = 0) => turn.endCall(callId, { exitCode }));
        };
        const runCall = (access: Access, execute: () => unknown) =>
          Effect.flatMap(beginCall(access), (endCall) => Effect.andThen(Effect.sync(execute), endCall()));
        const settleTurn = turn.receipt.pipe(
          Effect.tap((receipt) => store.save({ ...run, status: "completed", receipt })),
          Effect.tap(Scope.close(scope, Exit.void)),
        );
        return {
          id: subagentId,
          prepareCall: turn.prepareCall,
          beginCall,
          runCall,
          /** The refusal message for `command`, or "allowed". It is not run. */
          checkCommand: (command: string) =>
            Effect.match(
              runCall({ _tag: "Shell", command }, () => undefined),
              {
                onFailure: ({ message }) => message,
                onSuccess: () => "allowed",
              },
            ),
          /** Returns the note for the command's result. */
          runCommand: (command: string) => runCall({ _tag: "Shell", command }, () => repository.runShell(command, cwd)),
          writeFile: (file: string, content: string) =>
            runCall({ _tag: "Write", path: resolve(cwd, file) }, () => writeFiles(cwd, { [file]: content })),
          settleTurn,
          endTurn: Effect.map(settleTurn, summarizeReceipt),
        };
      });
    return { ...repository, agentDir, services, changes, makeWriter, makeClaimingWriter, beginTurn };
  });
