// Checkpoints against `git status`, and a batch that changes 10,000 files. MING_BENCH_FILES overrides the file counts.
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import * as Effect from "effect/Effect";
import { Checkpoints } from "../../services/Checkpoints.ts";
import type { Fixture } from "../support/fixture.ts";
import { makeStoreLayer } from "../support/storeLayer.ts";
import {
  type Measurement,
  measureDuration,
  measureInterleaved,
  measureToolCalls,
  withFixture,
  withPi,
} from "./measure.ts";

const FILE_COUNTS = (process.env.MING_BENCH_FILES ?? "20000,200000").split(",").map(Number);

const makeFiles = (fileCount: number) => ({
  ".gitignore": ".env\nbuild/\n",
  ...Object.fromEntries(
    Array.from({ length: fileCount }, (_, index) => [
      `pkg${index % 100}/mod${index % (fileCount / 100)}/file${index}.ts`,
      `export const value${index} = ${index};\n`,
    ]),
  ),
});

const measureCheckpoints = Effect.fnUntraced(function* (fixture: Fixture, fileCount: number) {
  const store = yield* Checkpoints.use(({ openStore }) => openStore(fixture.cwd));
  const sampleCheckpoint = () => measureDuration(() => Effect.runPromise(store.takeCheckpoint));
  let editCount = 0;
  const firstMs = yield* Effect.promise(sampleCheckpoint);
  const [statusMs, unchangedMs, changedMs] = yield* Effect.promise(() =>
    measureInterleaved(
      9,
      () => measureDuration(() => fixture.git("status", "--porcelain")),
      sampleCheckpoint,
      () => {
        fixture.write({ "pkg1/mod1/file1.ts": `export const value = ${++editCount};\n` });
        return sampleCheckpoint();
      },
    ),
  );
  const target: Measurement["target"] = [1.5 * statusMs, "1.5 × git status"];
  const label = `${fileCount.toLocaleString("en")} files`;
  return [
    { name: `${label}: git status`, value: statusMs },
    { name: `${label}: first checkpoint`, value: firstMs },
    { name: `${label}: checkpoint, no change`, value: unchangedMs, target },
    { name: `${label}: checkpoint, one change`, value: changedMs, target },
  ];
}, Effect.scoped);

const measureCheckout = (fileCount: number): Promise<Measurement[]> =>
  withFixture({ project: makeFiles(fileCount) }, async (fixture) => {
    fixture.write({ ".env": "KEY=1\n", "build/out.js": "built\n" });
    fixture.git("repack", "-adq");
    // Git rereads the files that are as new as its index.
    execFileSync("sync");
    await sleep(1100);
    fixture.git("status");
    return Effect.runPromise(Effect.provide(measureCheckpoints(fixture, fileCount), makeStoreLayer(fixture)));
  });

/** Three tasks claim `pathCount` directories each, and the first creates 10,000 files. */
const measureBatch = (pathCount: number): Promise<number> =>
  withPi({ project: { "a.txt": "a\n" } }, (pi, fixture) => {
    const command = "mkdir a0 && cd a0 && seq 10000 | xargs touch";
    fixture.model.on("[a]", { calls: [["bash", { command }]] }, "Done.");
    const tasks = ["a", "b", "c"].map((id) => ({
      id,
      task: `[${id}]`,
      paths: Array.from({ length: pathCount }, (_, index) => `${id}${index}`),
    }));
    return measureToolCalls(pi, fixture, [["multi_task", { action: "run", tasks }]]);
  });

export async function runBenchmark(): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for (const fileCount of FILE_COUNTS) measurements.push(...(await measureCheckout(fileCount)));
  const onePathMs = await measureBatch(1);
  return [
    ...measurements,
    { name: "10,000 changed files, claims of 1 path", value: onePathMs },
    {
      name: "10,000 changed files, claims of 256 paths",
      value: await measureBatch(256),
      target: [1.5 * onePathMs, "1.5 × one path"],
    },
  ];
}
