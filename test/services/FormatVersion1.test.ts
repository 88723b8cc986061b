import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { Trust } from "../../services/Trust.ts";
import { readTranscript } from "../../src/platform/TranscriptReader.ts";
import { startApp } from "../support/app.ts";
import { makeHome } from "../support/directories.ts";
import { FORMAT_1_IDS, installFormat1Fixture } from "../support/formatFixtures.ts";

const startWithFixture = Effect.tap(startApp(), (app) => Effect.sync(() => installFormat1Fixture(app)));

it.effect("every run is listed, and none is damaged", () =>
  Effect.gen(function* () {
    const { runs, damaged } = yield* (yield* startWithFixture).store.list;
    expect(damaged).toEqual([]);
    expect(runs.map((run) => run.subagentId)).toEqual(Object.values(FORMAT_1_IDS).toReversed());
  }),
);

it.effect.each([
  ["completed", { status: "completed", thinking: "low" }, "Completed report."],
  ["followUp", { status: "completed", turn: 2 }, "Second report."],
  ["failed", { status: "failed", error: expect.stringContaining("Bad request") }, ""],
  ["cancelled", { status: "cancelled" }, "Partial report."],
  ["worktree", { worktree: { branch: "subagent/7b6e94aa", changed: true } }, "Worktree report."],
  ["receipt", { receipt: { failedCommands: [{ exitCode: 3 }] } }, "Receipt report."],
  ["outputs", { outputs: [{ exists: true }, { exists: false }] }, "Outputs report."],
  ["research", { findingsPath: expect.stringContaining("72faa418.md") }, "Research report."],
  ["batch", { batchId: expect.any(String) }, "Batch report."],
] as const)("the settled run %s opens with every field, its report and its transcript", ([name, fields, report]) =>
  Effect.gen(function* () {
    const { store } = yield* startWithFixture;
    const files = store.files(FORMAT_1_IDS[name]);
    const record = JSON.parse(readFileSync(join(files.dir, "run.json"), "utf8")) as object;
    const run = yield* store.read(FORMAT_1_IDS[name]);
    expect(run).toMatchObject(fields);
    expect(run).toEqual({ ...record, formatVersion: undefined, owner: undefined, reusable: true, released: true });
    expect(yield* store.report(run)).toBe(report);
    const lineCount = readFileSync(files.transcript, "utf8").trimEnd().split("\n").length;
    // The session header is not an entry.
    expect(readTranscript(files.transcript).entries).toHaveLength(lineCount - 1);
  }),
);

it.effect("the run of a killed process reads as failed, with the text of its transcript", () =>
  Effect.gen(function* () {
    const { store } = yield* startWithFixture;
    const run = yield* store.read(FORMAT_1_IDS.killed);
    expect(run).toMatchObject({ status: "failed", released: true, unread: true });
    expect(yield* store.report(run)).toBe("Text before the kill.");
  }),
);

it("the saved trust answer applies", async () => {
  const { getPath, makeRuntime, runtimePaths } = makeHome({ "project/sub/.pi/agents/local.md": "A project role." });
  const decideTrust = () => makeRuntime().runPromise(Trust.use((trust) => trust.decideTrust("undecided")));
  expect(await decideTrust()).toMatchObject({ trusted: false });
  installFormat1Fixture({ agentDir: runtimePaths.agentDir, cwd: getPath("project/sub") });
  expect(await decideTrust()).toEqual({ trusted: true });
});
