import { readdirSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  spawnInBackground,
  delegate,
  getRunsDirectory,
  startPi,
  listStoredIds,
  readStoredRun,
  waitUntil,
  usePi,
  useFixture,
  runMing,
} from "../support/harness.ts";
import { FORMAT_1_IDS, installFormat1Fixture } from "../support/formatFixtures.ts";

test("a run is stored in a private directory, with a format version, its report and its transcript", async () => {
  const { pi, model, fixture } = await usePi();
  model.on("keep this", "For the record.");
  const { subagentId, runDir, reportPath } = (await delegate(pi, "keep this")).details;

  expect(runDir).toBe(join(getRunsDirectory(fixture), subagentId));
  expect(statSync(runDir).mode & 0o777).toBe(0o700);
  expect(readStoredRun(fixture, subagentId)).toMatchObject({ formatVersion: 2, subagentId, status: "completed" });
  expect(reportPath).toBe(join(runDir, "report.md"));
  expect(fixture.read(reportPath!).trimEnd()).toBe("For the record.");
  const transcript = readdirSync(runDir).find((name) => name.endsWith(".jsonl"))!;
  expect(fixture.read(join(runDir, transcript))).toMatch(/keep this[^]*For the record\./);
  expect(fixture.git("status", "--porcelain")).toBe("");
});

test("another Pi prunes a run that is past its retention, but not one that is recent, live or in a newer format", async () => {
  const { pi: firstPi, model, fixture } = await usePi();
  const old = (await delegate(firstPi, "long ago")).details.subagentId;
  const recent = (await delegate(firstPi, "just now")).details.subagentId;
  await firstPi.quit();
  model.on("still at it", { hang: true });
  const live = await spawnInBackground(await startPi(fixture), "still at it");
  await model.waitForRequest("still at it");

  const lastMonth = new Date(Date.now() - 30 * 24 * 3600_000);
  for (const directory of [old, live].map((id) => join(getRunsDirectory(fixture), id)))
    for (const name of [...readdirSync(directory), "."]) utimesSync(join(directory, name), lastMonth, lastMonth);
  const newerFormat = "0000aaaa";
  const newerDirectory = join(getRunsDirectory(fixture), newerFormat);
  fixture.write({ [join(newerDirectory, "run.json")]: { formatVersion: 3 } });
  utimesSync(newerDirectory, lastMonth, lastMonth);
  const newest = (await delegate(await startPi(fixture), "a new day")).details.subagentId;

  await waitUntil(() => !listStoredIds(fixture).includes(old));
  const { stdout } = await runMing(fixture, ["prune"]);
  expect(stdout).toMatch(/0000aaaa.*newer format/);
  expect(listStoredIds(fixture).toSorted()).toEqual([recent, live, newerFormat, newest].toSorted());
});

test("a report is returned even if the runs directory cannot be created", async () => {
  const { pi, model } = await usePi({ agent: { subagents: "A file is in the way." } });
  model.on("nowhere to go", "Still here.");
  const { isError, text, details } = await delegate(pi, "nowhere to go");

  expect(isError, text).toBe(false);
  expect(details.report).toBe("Still here.");
  expect(details.reportPath).toBeUndefined();
  expect(text).toMatch(/Note: .*sav/);
});

test("a report is returned even if the disk fills up while it is saved", async () => {
  const fixture = await useFixture();
  // Caches that the size limit truncates must not reach other tests.
  fixture.env.TMPDIR = fixture.root;
  // With its signal ignored, a write past the limit fails as one to a full disk does.
  fixture.env.NODE_OPTIONS = "--import=data:text/javascript,process.on('SIGXFSZ',()=>{})";
  const pi = await startPi(fixture, {
    args: ["--no-session"],
    through: ["sh", "-c", 'ulimit -f 1024; exec "$@"', "sh"],
  });
  const report = "More than fits. ".repeat(100_000);
  fixture.model.on("fill the disk", report);
  const { isError, text, details } = await delegate(pi, "fill the disk");

  expect(isError, text).toBe(false);
  expect(details.report === report).toBe(true);
  expect(text).not.toContain("Full report:");
  expect(text).toMatch(/Note: .*sav/);
  expect(readStoredRun(fixture, details.subagentId).status).toBe("completed");
});

test("`ming list` and `ming show` open the runs of format version 1", async () => {
  const fixture = await useFixture();
  installFormat1Fixture(fixture);
  const runSuccessfully = async (...args: Array<string>) => {
    const exit = await runMing(fixture, args);
    expect(exit).toMatchObject({ code: 0 });
    return exit.stdout;
  };

  const listing = await runSuccessfully("list");
  for (const id of Object.values(FORMAT_1_IDS)) expect(listing).toContain(id);
  expect(await runSuccessfully("show", FORMAT_1_IDS.receipt)).toContain(
    "Receipt report.\n\nReceipt:\n- Files changed: a.txt (modified), added.txt (added), b.txt (deleted)",
  );
  expect(await runSuccessfully("show", FORMAT_1_IDS.killed)).toContain("Text before the kill.");
  expect(await runSuccessfully("show", FORMAT_1_IDS.followUp, "--transcript")).toMatch(/First report.*Second report/s);
});
