import { randomUUID } from "node:crypto";
import { join } from "node:path";
import * as Array from "effect/Array";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import * as Layer from "effect/Layer";
import type { PlatformError } from "effect/PlatformError";
import * as Result from "effect/Result";
import * as Scheduler from "effect/Scheduler";
import * as Semaphore from "effect/Semaphore";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { type RunFiles, RunStore } from "../services/RunStore.ts";
import { Refused } from "../src/domain/Errors.ts";
import { isSubagentId, type Run, type RunResult } from "../src/domain/Run.ts";
import { makeChannelId } from "../src/platform/ControlAddress.ts";
import { isHeld } from "../src/shared/Activity.ts";
import { statPath } from "../src/shared/Paths.ts";
import { isSettled } from "../src/shared/Status.ts";
import { truncateLine } from "../src/shared/Text.ts";
import { makeHeartbeat } from "./runStore/Heartbeat.ts";
import { getCurrentOwner, isOwnerAlive, type Owner } from "./runStore/Owner.ts";
import { makeRequestStore } from "./runStore/RequestRecord.ts";
import { makeRunFileStore } from "./runStore/RunFileStore.ts";
import { decodeRunRecord, encodeRunRecord, makeDamagedRecord } from "./runStore/RunRecord.ts";
import { recoverOrphanedRun, recoverReport } from "./runStore/RunRecovery.ts";

/** Records are read synchronously. With Effect's default of 2,048, a listing blocks Pi for 90 ms at a time. */
const LISTING_OPS_BEFORE_YIELD = 256;

const isLive = (run: Run): boolean => !isSettled(run) || isHeld(run);

export const layer: Layer.Layer<RunStore, never, FileSystem.FileSystem | RuntimePaths> = Layer.effect(
  RunStore,
  Effect.gen(function* () {
    const fs = yield* FileSystem.FileSystem;
    const { agentDir } = yield* RuntimePaths;
    const fileStore = yield* makeRunFileStore;
    const channelId = makeChannelId();
    const currentOwner: Owner = { ...(yield* getCurrentOwner(fs)), channelId };
    /** By `subagentId`, the turn that this process has stored as running. */
    const runningTurns = new Map<string, number>();
    // Other processes compare the heartbeat with their system time, whatever clock this program was given.
    const setHeartbeat = yield* Effect.provideService(makeHeartbeat, Clock.Clock, Clock.Clock.defaultValue());
    const writeLock = yield* Semaphore.make(1);
    const runsDirectory = join(agentDir, "subagents");

    /** Writes run to completion, in call order. */
    const withWriteLock = <A, E>(write: Effect.Effect<A, E>): Effect.Effect<A, E> =>
      Effect.uninterruptible(writeLock.withPermit(write));

    const getRunDirectory = (id: string): string => join(runsDirectory, id);
    const getRecordFile = (id: string): string => join(runsDirectory, id, "run.json");
    /** Each turn has its own file, so that `reportPath` in an earlier result stays valid. */
    const getReportFile = ({ subagentId, turn }: Run): string =>
      join(runsDirectory, subagentId, turn > 1 ? `turn-${turn}` : "", "report.md");
    const getRunFiles = (id: string): RunFiles => {
      const dir = getRunDirectory(id);
      return { dir, transcript: join(dir, "session.jsonl"), outputs: join(dir, "outputs") };
    };

    const hasRunDirectory = (id: string): Effect.Effect<boolean> =>
      Effect.orElseSucceed(fs.exists(getRunDirectory(id)), () => false);

    const listIds = fs.readDirectory(runsDirectory).pipe(
      Effect.map((names) => names.filter(isSubagentId)),
      Effect.orElseSucceed(() => []),
    );

    /** When the run's directory last changed, and how long ago. */
    const getLastWrite = Effect.fnUntraced(function* (id: string) {
      const now = yield* Clock.currentTimeMillis;
      const writtenAt = statPath(getRunDirectory(id))?.mtime.getTime() ?? now;
      return { writtenAt, idleMs: now - writtenAt };
    });

    const loadRun = Effect.fnUntraced(function* (id: string) {
      const file = getRecordFile(id);
      const text = yield* Effect.mapError(fileStore.readFile(file), (cause) => makeDamagedRecord(file, cause));
      const { owner, run: storedRun } = yield* Effect.fromResult(decodeRunRecord(file, text));
      // The directory identifies the run, also after it has been moved or copied.
      const run: Run = { ...storedRun, subagentId: id, runDir: getRunDirectory(id) };
      if (!isLive(run)) return { owner, run };
      const { writtenAt, idleMs } = yield* getLastWrite(id);
      const isAlive = yield* isOwnerAlive(fs, owner, { currentOwner, idleMs });
      return { owner, run: isAlive ? run : yield* recoverOrphanedRun(fs, run, writtenAt) };
    });

    const findLiveOwner = Effect.fnUntraced(function* (id: string) {
      const { owner } = yield* readOwnedRun(id);
      const { idleMs } = yield* getLastWrite(id);
      return (yield* isOwnerAlive(fs, owner, { currentOwner, idleMs })) ? owner : undefined;
    });

    const readOwnedRun = Effect.fn("RunStore.read")(function* (id: string) {
      if (!isSubagentId(id)) {
        return yield* new Refused({
          problem: `"${truncateLine(id, 80)}" is not a subagent id.`,
          fix: "Use the 8 hex digits after subagentId: in a result, not a path or a name.",
        });
      }
      if (!(yield* hasRunDirectory(id))) {
        return yield* new Refused({
          problem: `There is no subagent ${id}: the id is unknown, or its run has expired and was pruned.`,
          fix: "Check the id, or start a new subagent.",
        });
      }
      return yield* Effect.mapError(loadRun(id), ({ error }) => error);
    });

    const writeRecord = (run: Run, owner = currentOwner): Effect.Effect<void, PlatformError> =>
      fileStore.writeFile(getRecordFile(run.subagentId), encodeRunRecord({ owner, run }));

    const writeOwnRecord = Effect.fnUntraced(function* (run: Run) {
      if (run.status === "running") runningTurns.set(run.subagentId, run.turn);
      else runningTurns.delete(run.subagentId);
      yield* setHeartbeat(getRunDirectory(run.subagentId), { isRunning: !isSettled(run) });
      yield* writeRecord(run);
    });

    const saveProgress = Effect.fnUntraced(function* (getRun: () => Run | undefined) {
      const run = getRun();
      if (run?.status !== "running" || runningTurns.get(run.subagentId) !== run.turn) return;
      // A failure is reported when the turn settles.
      yield* Effect.ignore(writeRecord(run));
    }, withWriteLock);

    const addUnsavedNote = (result: RunResult, error: PlatformError): Effect.Effect<RunResult> => {
      const note = `This result could not be saved in ${runsDirectory}: ${truncateLine(error.message, 200)}`;
      const warning = Effect.logWarning("A result could not be saved.", error);
      return Effect.as(warning, { ...result, notes: [...result.notes, note] });
    };

    const settleRun = Effect.fn("RunStore.settle")(function* (result: RunResult) {
      const reportPath = getReportFile(result);
      const settled = yield* fileStore.writeFile(reportPath, result.report).pipe(
        Effect.as<RunResult>({ ...result, reportPath }),
        Effect.catch((error) => addUnsavedNote(result, error)),
      );
      return yield* writeOwnRecord(settled).pipe(
        Effect.as(settled),
        Effect.catch((error) =>
          settled.reportPath === undefined ? Effect.succeed(settled) : addUnsavedNote(settled, error),
        ),
      );
    }, withWriteLock);

    const listRuns = Effect.gen(function* () {
      const entries = yield* Effect.forEach(yield* listIds, (subagentId) =>
        loadRun(subagentId).pipe(
          Effect.mapBoth({ onSuccess: ({ run }) => run, onFailure: ({ error }) => ({ subagentId, error }) }),
          Effect.result,
        ),
      ).pipe(Effect.provideService(Scheduler.MaxOpsBeforeYield, LISTING_OPS_BEFORE_YIELD));
      return {
        runs: Array.getSuccesses(entries).sort((a, b) => b.createdAt - a.createdAt),
        damaged: Array.getFailures(entries),
      };
    });

    const listExpiredIds = Effect.fn("RunStore.expired")(function* (minutes: number) {
      const isExpired = (id: string): Effect.Effect<boolean> =>
        Effect.map(getLastWrite(id), ({ idleMs }) => minutes === 0 || idleMs > minutes * 60_000);
      return yield* Effect.filter(yield* listIds, isExpired);
    });

    const removeRun = Effect.fn("RunStore.remove")(function* (id: string, { dryRun = false } = {}) {
      if (!isSubagentId(id)) return;
      const loaded = yield* Effect.result(loadRun(id));
      if (Result.isSuccess(loaded) && isLive(loaded.success.run)) {
        return yield* new Refused({
          problem: `Subagent ${id} is still running or can take a follow-up.`,
          fix: "End it first.",
        });
      }
      if (Result.isFailure(loaded) && loaded.failure._tag === "NewerFormat") {
        return yield* new Refused({
          problem: loaded.failure.error.problem,
          fix: "Update pi-ming-subagents to remove it.",
        });
      }
      if (dryRun) return;
      yield* Effect.mapError(
        withWriteLock(fileStore.removeDirectory(getRunDirectory(id))),
        ({ message }) => new Refused({ problem: `${message}.`, fix: "Check the directory's permissions." }),
      );
    });

    return RunStore.of({
      ...makeRequestStore(fileStore, getRunFiles),
      files: getRunFiles,
      channelId,
      findLiveOwner: (id) => Effect.orElseSucceed(findLiveOwner(id), () => undefined),
      newId: Effect.repeat(
        Effect.sync(() => randomUUID().slice(0, 8)),
        { while: hasRunDirectory },
      ),
      save: (run) =>
        withWriteLock(Effect.ignore(writeOwnRecord(run), { log: "Warn", message: "A run could not be saved." })),
      saveProgress,
      settle: settleRun,
      update: (id, fields) =>
        readOwnedRun(id).pipe(
          Effect.flatMap(({ owner, run }) => writeRecord({ ...run, ...fields }, owner)),
          Effect.ignore({ log: "Warn", message: `Run ${id} could not be updated.` }),
          withWriteLock,
        ),
      read: (id) => Effect.map(readOwnedRun(id), ({ run }) => run),
      report: (run) =>
        Effect.catch(fileStore.readFile(getReportFile(run)), () =>
          recoverReport(getRunFiles(run.subagentId).transcript, run),
        ),
      ids: listIds,
      list: listRuns,
      expired: listExpiredIds,
      remove: removeRun,
    });
  }),
);
