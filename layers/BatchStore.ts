import { basename, join } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import { BatchStore } from "../services/BatchStore.ts";
import { RunStore } from "../services/RunStore.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { summarizeBatch } from "../src/domain/Batch.ts";
import { BatchRecord } from "../src/domain/BatchRecord.ts";
import { BadFile, Refused } from "../src/domain/Errors.ts";
import { isSubagentId, type Run } from "../src/domain/Run.ts";
import { isSettled } from "../src/shared/Status.ts";
import { truncateLine } from "../src/shared/Text.ts";
import { makeRunFileStore } from "./runStore/RunFileStore.ts";

const FORMAT_VERSION = 1;

const decodeRecord = Schema.decodeUnknownEffect(
  Schema.fromJsonString(Schema.Struct({ formatVersion: Schema.Literal(FORMAT_VERSION), ...BatchRecord.fields })),
);

/** A follow-up neither replaces a completed task's result, nor hides that it completed a task that had failed. */
const selectRun = (finalRun: Run | undefined, currentRun: Run | undefined): Run | undefined => {
  if (finalRun === undefined) return currentRun;
  if (currentRun === undefined) return { ...finalRun, reusable: false };
  if (finalRun.status !== "completed" && currentRun.turn > finalRun.turn) return currentRun;
  return { ...finalRun, reusable: currentRun.reusable, released: currentRun.released, unread: currentRun.unread };
};

export const layer: Layer.Layer<BatchStore, never, FileSystem | RunStore | RuntimePaths> = Layer.effect(
  BatchStore,
  Effect.gen(function* () {
    const fs = yield* FileSystem;
    const store = yield* RunStore;
    const { agentDir } = yield* RuntimePaths;
    const fileStore = yield* makeRunFileStore;

    const batchesDirectory = join(agentDir, "subagents", "batches");
    const getRecordFile = (batchId: string): string => join(batchesDirectory, `${batchId}.json`);

    const readRecord = Effect.fnUntraced(function* (batchId: string) {
      const unknownId = new Refused({
        problem: `There is no batch "${truncateLine(batchId, 80)}": the id is unknown, or its runs have expired.`,
        fix: "Check the id, or list this conversation's subagents with subagent_output.",
      });
      // Batches and subagents have ids of the same form.
      if (!isSubagentId(batchId)) return yield* unknownId;
      const file = getRecordFile(batchId);
      const text = yield* Effect.mapError(fileStore.readFile(file), () => unknownId);
      return yield* Effect.mapError(
        decodeRecord(text),
        ({ message }) =>
          new BadFile({
            file,
            problem: `This stored batch is damaged, or in a newer format: ${truncateLine(message, 200)}.`,
            fix: "Read each task with subagent_output and its subagentId.",
          }),
      );
    });

    const loadTask = Effect.fnUntraced(function* ({ id, kind, subagentId, result }: BatchRecord["tasks"][number]) {
      const run = selectRun(result, yield* Effect.orElseSucceed(store.read(subagentId), () => undefined));
      return { id, kind, result: run && { ...run, report: isSettled(run) ? yield* store.report(run) : "" } };
    });

    const loadBatch = Effect.fnUntraced(function* ({ batchId, mode, startedAt, tasks, outcome }: BatchRecord) {
      const members = yield* Effect.forEach(tasks, loadTask);
      const runs = members.flatMap(({ result }) => result ?? []);
      const endedAt = runs.every(isSettled) ? Math.max(startedAt, ...runs.map((run) => run.endedAt ?? 0)) : undefined;
      const batch = summarizeBatch({ batchId, mode, startedAt, endedAt }, members, outcome?.status === "cancelled");
      return { ...batch, unclaimedChanges: outcome?.unclaimedChanges ?? [] };
    });

    const removeOrphans = Effect.fnUntraced(function* (batchIds: Iterable<string>) {
      const storedIds = new Set(yield* store.ids);
      for (const batchId of new Set(batchIds)) {
        const record = yield* Effect.orElseSucceed(readRecord(batchId), () => undefined);
        if (record === undefined || record.tasks.some(({ subagentId }) => storedIds.has(subagentId))) continue;
        yield* fileStore
          .removeDirectory(getRecordFile(batchId))
          .pipe(Effect.ignore({ log: "Warn", message: `Batch ${batchId} could not be removed.` }));
      }
    });

    return BatchStore.of({
      listIds: fs.readDirectory(batchesDirectory).pipe(
        Effect.map((names) => names.map((name) => basename(name, ".json")).filter(isSubagentId)),
        Effect.orElseSucceed(() => []),
      ),
      readRecord,
      loadBatch,
      removeOrphans,
      saveRecord: (record) =>
        fileStore
          .writeFile(getRecordFile(record.batchId), `${JSON.stringify({ ...record, formatVersion: FORMAT_VERSION })}\n`)
          .pipe(
            Effect.ignore({ log: "Warn", message: `Batch ${record.batchId} could not be saved.` }),
            Effect.uninterruptible,
          ),
    });
  }),
);
