// The interfaces of diff, undo and apply: the tool, `/subagents`, the console's keys and `ming`.
import { describe, expect, test } from "vitest";
import type { ChangeDiff, RestoreResult } from "../../src/domain/changes/ChangeResults.ts";
import { delegate, makeBashReply, runMing, sharePi, startPi } from "../support/harness.ts";
import { makeSpawnCall, useScreen } from "../support/screen.ts";

const LINES = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";

describe("in one conversation", () => {
  const shared = sharePi();

  /** A subagent edits the first line of `<name>.txt`, which the user has not committed, and adds `<name>.new`. */
  async function runWriter(name: string) {
    const { fixture, model, pi } = shared;
    fixture.write({ [`${name}.txt`]: LINES });
    model.on(
      `[${name}]`,
      makeBashReply(`sed -i s/one/ONE/ ${name}.txt; printf 'a\\033[31m\\n' > ${name}.new`),
      "Done.",
    );
    return (await delegate(pi, `[${name}]`, { role: "implement" })).details.subagentId;
  }
  const callChanges = <Details>(subagentId: string, action: string, paths?: string[]) =>
    shared.pi.call<Details>("subagent_changes", { subagentId, action, paths });

  test("subagent_changes shows, undoes and applies, and keeps the user's later edit", async () => {
    const { fixture } = shared;
    const id = await runWriter("tool");
    fixture.write({ "tool.txt": fixture.read("tool.txt").replace("seven", "mine") });

    const diff = await callChanges<ChangeDiff>(id, "diff");
    expect(diff.text).toMatch(/tool\.txt \(modified, \+1 -1\)\n2 files changed, \+2 -1[^]*-one\n\+ONE/);
    expect(diff.text).not.toContain("mine");

    expect((await callChanges<RestoreResult>(id, "undo", ["tool.txt"])).details.files).toHaveLength(1);
    expect([fixture.read("tool.txt"), fixture.exists("tool.new")]).toEqual([LINES.replace("seven", "mine"), true]);
    await callChanges(id, "apply");
    expect(fixture.read("tool.txt")).toBe(LINES.replace("one", "ONE").replace("seven", "mine"));
  });

  test("the conversation stores 50 KB of a long diff, and ming prints all of it", async () => {
    const { fixture, model, pi } = shared;
    model.on("[long]", makeBashReply("seq -f 'é%g' 100000 > long.txt"), "Done.");
    const { subagentId } = (await delegate(pi, "[long]", { role: "implement" })).details;
    const { text, details } = await callChanges<ChangeDiff>(subagentId, "diff");
    expect(text).toMatch(/^long\.txt \(added, \+100000 -0\)[^]*\[Cut to fit/);
    expect(details.isPatchTruncated).toBe(true);
    expect(Buffer.byteLength(details.patch) / 1000).toBeCloseTo(50, 1);
    expect((await runMing(fixture, ["diff", subagentId])).stdout).toMatch(/\n\+é100000\n$/);
  });

  test("a conflict is an error that changes nothing, and ming exits with 1", async () => {
    const { fixture } = shared;
    const id = await runWriter("conflict");
    fixture.write({ "conflict.txt": LINES.replace("one", "mine") });
    expect(await callChanges(id, "undo")).toMatchObject({ isError: true, details: { conflicts: ["conflict.txt"] } });
    expect(await runMing(fixture, ["undo", id])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("conflict.txt"),
    });
    expect(fixture.exists("conflict.new")).toBe(true);
  });

  test("a batch id covers its tasks", async () => {
    const { fixture, model, pi } = shared;
    const tasks = ["left", "right"].map((id) => ({ id, task: `[${id}]`, paths: [id] }));
    for (const { id, task } of tasks) model.on(task, { calls: [["write", { path: id, content: id }]] }, "Done.");
    const { batchId } = (await pi.call<{ batchId: string }>("multi_task", { action: "run", tasks })).details;
    expect((await callChanges<RestoreResult>(batchId, "undo")).details.subagentIds).toHaveLength(2);
    expect([fixture.exists("left"), fixture.exists("right")]).toEqual([false, false]);
  });

  test("ming needs no Pi, escapes control characters, and takes an id prefix and paths", async () => {
    const { fixture } = shared;
    const id = await runWriter("shell");
    const runCommand = (...args: string[]) => runMing(fixture, args, { env: { MING_PI: "/missing/pi" } });

    expect((await runCommand("diff", id.slice(0, 6))).stdout).toMatch(/\+a␛\[31m[^]*-one\n\+ONE/);
    expect(JSON.parse((await runCommand("diff", id, "--stat", "--json")).stdout)).toMatchObject({ linesAdded: 2 });
    const undone = await runCommand("undo", id, "./shell.new", "--json");
    expect(JSON.parse(undone.stdout).files).toEqual([{ path: "shell.new", change: "deleted" }]);
    expect((await runCommand("diff", id, "--stat")).stdout).toContain("shell.new (added, +1 -0, not applied)");
    expect((await runCommand("show", id)).stdout).toContain("Its changes in 1 file are undone.");
    expect(await runCommand("apply", id)).toMatchObject({ code: 0 });
    expect(fixture.exists("shell.new")).toBe(true);
    expect(await runCommand("undo", "00000000")).toMatchObject({ code: 2, stdout: "" });
  });

  test("/subagents diff, undo and apply answer in text", async () => {
    const { fixture, pi } = shared;
    const id = await runWriter("command");
    const runCommand = async (args: string) => {
      await pi.prompt(`/subagents ${args}`);
      return pi.notifications().at(-1);
    };
    expect(await runCommand(`diff ${id}`)).toMatch(/a␛\[31m[^]*\+ONE/);
    expect(await runCommand(`undo ${id}`)).toContain("Undid");
    expect(fixture.read("command.txt")).toBe(LINES);
    expect(await runCommand(`apply ${id}`)).toContain("Applied");
    expect(fixture.exists("command.new")).toBe(true);
  });

  test("the model of another conversation is refused", async () => {
    const id = await runWriter("foreign");
    const otherPi = await startPi(shared.fixture);
    const result = await otherPi.call("subagent_changes", { subagentId: id, action: "undo" });
    expect(result).toMatchObject({ isError: true, text: expect.stringContaining("another conversation") });
    expect(shared.fixture.exists("foreign.new")).toBe(true);
  });
});

test("in the console, V opens a scrollable diff, and U, A and D ask first", async () => {
  const { fixture, model, screen } = await useScreen();
  model.on("Brief of rows", makeBashReply("seq -f 'row %g.' 100 > rows.txt"), "Wrote the rows.");
  await screen.callTools(makeSpawnCall("rows", { role: "implement" }));
  await screen.waitForText("Wrote the rows.", "+100");
  await screen.submit("/subagents");
  await screen.waitForText("V diff");

  await screen.press("v");
  expect(await screen.waitForText("1 file changed, +100 -0", "+row 1.")).not.toContain("+row 100.");
  await screen.press("End");
  await screen.waitForText("+row 100.");
  await screen.press("u");
  await screen.waitForText(/Undo the changes of \w{8} in 1 file\?/);
  await screen.press("n");
  await screen.waitForAbsence("Undo the changes");
  expect(fixture.exists("rows.txt")).toBe(true);
  await screen.press("u");
  await screen.waitForText("Undo the changes");
  await screen.press("y");
  await screen.waitForText("Undid the changes", "rows.txt (deleted) · To put", "1 not applied");
  expect(fixture.exists("rows.txt")).toBe(false);

  await screen.press("Escape");
  await screen.waitForText("[CURRENT]");
  await screen.press("a");
  await screen.waitForText("Apply the changes");
  await screen.press("y");
  const id = /Applied the changes of (\w{8})/.exec(await screen.waitForText(/Applied the changes of \w{8}/))![1]!;
  expect(fixture.exists("rows.txt")).toBe(true);

  await screen.press("x");
  await screen.waitForText("Terminated", "D delete");
  await screen.press("d");
  await screen.waitForText("can then no longer be undone");
  await screen.press("n");
  await screen.waitForAbsence("no longer be undone");
  expect((await runMing(fixture, ["diff", id])).stdout).toContain("+row 1.");
  await screen.press("d");
  await screen.waitForText("can then no longer be undone");
  await screen.press("y");
  await screen.waitForText("Deleted 1 record.");
});

test("the card of a failed subagent names the key that continues it", async () => {
  const { model, screen } = await useScreen();
  model.on("Brief of rejected", { status: 400, error: "invalid request" });
  model.on("Try again.", "Recovered.");
  await screen.callTools(makeSpawnCall("rejected"));
  await screen.waitForText("✗ failed", "To continue it, ask Pi, or open /subagents and press S.");
  await screen.submit("/subagents");
  await screen.waitForText("[CURRENT]");
  await screen.press("End");
  await screen.waitForText("› rejected", "S follow up");
  await screen.press("s");
  await screen.waitForText("enter send");
  await screen.submit("Try again.");
  await screen.waitForText(/› rejected +✓ completed/);
});

test("the card of a background subagent shows its question", async () => {
  const { model, screen } = await useScreen();
  model.on("Brief of asking", { calls: [["contact_supervisor", { message: "Which port?" }]] });
  await screen.callTools(makeSpawnCall("asking", { background: true }));
  expect(await screen.waitForText("To answer it")).toContain("Question: Which port?");
});
