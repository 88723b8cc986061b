// Lets one undo or apply run at a time, across processes.
import * as fs from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Schedule from "effect/Schedule";
import * as Scope from "effect/Scope";
import { Refused } from "../../src/domain/Errors.ts";
import { isProcessAlive, makeMarkerName, parseMarkerPid } from "../../src/platform/ProcessMarker.ts";
import { tryFileOperation } from "../checkpoints/FileAccess.ts";

/** About 10 seconds in all. The jitter separates two contenders that withdrew for each other. */
const CONTENTION_RETRY = { schedule: Schedule.jittered(Schedule.spaced("50 millis")), times: 200 };

/** Each contender creates its file and then looks for the others', so two never both proceed. */
const tryAcquireLock = Effect.fnUntraced(function* (directory: string) {
  const ownName = makeMarkerName("lock");
  yield* Effect.acquireRelease(
    tryFileOperation(() => {
      fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
      fs.writeFileSync(join(directory, ownName), "");
    }),
    () =>
      Effect.ignore(
        tryFileOperation(() => fs.rmSync(join(directory, ownName))),
        { log: "Warn" },
      ),
  );
  const names = yield* tryFileOperation(() => fs.readdirSync(directory));
  for (const name of names.filter((candidate) => candidate.startsWith("lock-") && candidate !== ownName)) {
    const pid = parseMarkerPid(name);
    if (isProcessAlive(pid)) {
      return yield* new Refused({
        problem: `Process ${pid} is running an undo or an apply (lock file ${join(directory, name)}).`,
        fix: "Try again when it has ended.",
      });
    }
    yield* tryFileOperation(() => fs.rmSync(join(directory, name), { force: true }));
  }
});

/** Waits for another process's undo or apply to end. A failed attempt withdraws its file. */
export const acquireRestoreLock = Effect.fnUntraced(
  function* (directory: string) {
    const attemptScope = yield* Scope.fork(yield* Effect.scope);
    yield* tryAcquireLock(directory).pipe(
      Scope.provide(attemptScope),
      Effect.onError((cause) => Scope.close(attemptScope, Exit.failCause(cause))),
    );
  },
  (attempt) => Effect.retry(attempt, { ...CONTENTION_RETRY, while: ({ _tag }) => _tag === "Refused" }),
);
