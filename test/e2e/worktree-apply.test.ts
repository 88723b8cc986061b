// A worktree's work from start to apply, with the real Pi, npm, Git and `ming`.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import type { Batch } from "../../src/domain/Batch.ts";
import type { RunResult } from "../../src/domain/Run.ts";
import { getToolResults, makeCallReply, makeWriteCall } from "../support/batches.ts";
import { delegate, makeBashReply, runCommand, runMing, sharePi } from "../support/harness.ts";
import { makeSpawnCall, useScreen } from "../support/screen.ts";

const ISOLATED = { role: "implement", isolation: "worktree" };
const LIBRARY = "exports.answer = 41;\n\n\nexports.name = 'committed';\n";

describe("in an npm workspace", () => {
  const shared = sharePi({
    project: {
      ".gitignore": "node_modules/\n.env\nAGENTS.md\n",
      "package.json": { workspaces: ["packages/*"], scripts: { test: "node --env-file=.env packages/app/test.js" } },
      "packages/lib/package.json": { name: "lib", version: "1.0.0" },
      "packages/lib/index.js": LIBRARY,
      "packages/app/package.json": { name: "app", version: "1.0.0", dependencies: { lib: "1.0.0" } },
      "packages/app/test.js": "console.log(Object.values(require('lib')).join(), process.env.KEY);",
    },
    home: { ".npmrc": "offline=true\naudit=false\nupdate-notifier=false\npackage-lock=false\n" },
    // As a Git hook would start Pi, for a user with an editor and a pager.
    env: { GIT_INDEX_FILE: ".git/index", GIT_EDITOR: "sleep 987 #", GIT_ASKPASS: "/bin/sleep" },
  });

  test("a subagent starts from a dirty checkout, tests its own copy of a package, and is applied by one command", async () => {
    const { pi, model, fixture } = shared;
    expect(await runCommand(fixture, "npm", ["install"])).toMatchObject({ code: 0 });
    fixture.write({
      ".env": "KEY=secret\n",
      "AGENTS.md": "An ignored rule.",
      "packages/lib/index.js": LIBRARY.replace("committed", "dirty"),
    });
    model.on("[fix]", makeBashReply("sed -i s/41/42/ packages/lib/index.js && npm test"), "Fixed.");
    const { text, details } = await delegate(pi, "[fix]", { role: "implement", isolation: "worktree-dirty" });
    const request = await model.waitForRequest("[fix]");
    expect(request.system).toContain("An ignored rule.");
    expect(request.prompts[0]).toMatch(/Copied from the main checkout.*\.env.*node_modules/);
    expect(getToolResults(model, "[fix]")[0]).toContain("42,dirty secret");
    expect(fixture.read("packages/lib/index.js")).toContain("41");
    expect(text).toContain(
      `not applied\nNext: subagent_changes {"subagentId":"${details.subagentId}","action":"apply"}`,
    );
    expect(text).not.toContain("Integrate with");

    const runOnSubagent = async (command: string) => (await runMing(fixture, [command, details.subagentId])).stdout;
    expect((await runOnSubagent("diff")).match(/^[-+]exports.*/gm)).toEqual([
      "-exports.answer = 41;",
      "+exports.answer = 42;",
    ]);
    expect(await runOnSubagent("show")).toContain(`Next: ming apply ${details.subagentId}`);
    await runOnSubagent("apply");
    expect(fixture.read("packages/lib/index.js")).toBe(LIBRARY.replace("41", "42").replace("committed", "dirty"));
    expect(await runOnSubagent("discard")).toContain("Discarded the worktree");
    expect(fixture.exists(details.worktree!.path)).toBe(false);
    for (const command of ["show", "watch"])
      expect(await runOnSubagent(command)).toMatch(/State: applied\nNext: commit it/);
  });

  test("a subagent's Git ignores the parent's index file, and waits for no editor or password", async () => {
    const { pi, model, fixture } = shared;
    const fillCredential = "printf 'protocol=https\\nhost=example.invalid\\n' | git credential fill";
    model.on("[git]", makeBashReply(`touch own.txt; git add own.txt; git commit; ${fillCredential}`), "Done.");
    const { details } = await delegate(pi, "[git]", ISOLATED);
    expect(getToolResults(model, "[git]")[0]).toMatch(/empty commit message[^]*terminal prompts disabled/);
    expect(getToolResults(model, "[git]")[0]).not.toContain("sleep");
    expect(fixture.git("diff", "--cached", "--name-only")).toBe("");
    expect(fixture.git("diff", "--name-only", "HEAD", details.worktree!.branch)).toBe("own.txt\n");
  });

  test("subagent runs attempts side by side; the tool applies one and discards all", async () => {
    const { pi, model, fixture } = shared;
    model.on("[attempt]", ({ prompts }) => makeCallReply(makeWriteCall("n.txt", prompts[0]!.slice(10, 11))), "Done.");
    const tasks = [1, 2, 3].map((n) => ({ agent: "implement", task: `[attempt] ${n}` }));
    const { batchId, tasks: results } = (await pi.call<Batch>("subagent", { tasks, isolation: "worktree" })).details;
    await pi.call("subagent_changes", { subagentId: batchId, action: "discard" });
    expect(results.map(({ result }) => fixture.exists(result!.worktree!.path))).toEqual([false, false, false]);
    const { subagentId } = results[1]!.result!;
    expect((await pi.call("subagent_output", { subagentId })).details.worktree?.state).toBe("discarded");
    await pi.call("subagent_changes", { subagentId, action: "apply" });
    expect(fixture.read("n.txt")).toBe("2");
  });

  test("neither the tool nor /subagents discards commits that exist nowhere else, and ming does with --force", async () => {
    const { pi, model, fixture } = shared;
    const runDiscard = async (id: string) => {
      await pi.prompt(`/subagents discard ${id}`);
      return pi.notifications().at(-1);
    };
    model.on("[nested]", makeBashReply("git init -q app; git -C app commit -q --allow-empty -m Own"), "Done.");
    const { subagentId, worktree } = (await delegate(pi, "[nested]", ISOLATED)).details;
    const { text } = await pi.call("subagent_changes", { subagentId, action: "discard" });
    for (const message of [
      text,
      await runDiscard(subagentId),
      (await runMing(fixture, ["discard", subagentId])).stderr,
    ])
      expect(message).toMatch(/commits in the repository app.*--force/s);
    await pi.call("subagent_changes", { subagentId, action: "discard", force: true });
    expect(fixture.exists(worktree!.path)).toBe(true);
    await runMing(fixture, ["discard", "--force", subagentId]);
    expect(fixture.exists(worktree!.path)).toBe(false);

    model.on("[plain]", makeBashReply("touch plain.txt"), "Done.");
    const { details } = await delegate(pi, "[plain]", ISOLATED);
    expect(await runDiscard(details.subagentId)).toContain("Discarded the worktree");
    expect(await runDiscard(details.subagentId)).toContain("gone already");
  });

  test("ming run --dirty sees uncommitted work, and a project's setup hook runs only with trust", async () => {
    const { model, fixture } = shared;
    fixture.write({ ".pi/ming-core.json": { subagents: { worktreeSetupHook: "touch hook.out" } } });
    onTestFinished(() => rmSync(join(fixture.cwd, ".pi"), { recursive: true }));
    const runListing = async (marker: string, ...options: string[]) => {
      model.on(marker, makeBashReply("ls"), "Listed.");
      await runMing(fixture, ["run", "--role", "implement", "--worktree", ...options, marker]);
      return getToolResults(model, marker)[0];
    };
    expect(await runListing("[untrusted]")).not.toMatch(/hook\.out|n\.txt/);
    expect(await runListing("[trusted]", "--approve", "--dirty")).toMatch(/hook\.out\nn\.txt/);
  });

  // Quits the shared Pi, so it is the last case.
  test("a worktree that ming run --resume-from is using stays when the Pi that made it quits", async () => {
    const { pi, model, fixture } = shared;
    const { subagentId, worktree } = (await delegate(pi, "x", ISOLATED)).details;
    const quit = Promise.withResolvers<void>();
    model.on("[resumed]", () => quit.promise.then(() => makeCallReply(makeWriteCall("late.txt"))), "Done.");
    const run = runMing(fixture, ["run", "--json", "--role", "implement", "--resume-from", subagentId, "[resumed]"]);
    await model.waitForRequest("[resumed]");
    await pi.quit();
    quit.resolve();
    expect((JSON.parse((await run).stdout) as RunResult).worktree).toMatchObject({ path: worktree!.path });
    expect(fixture.git("show", `${worktree!.branch}:late.txt`)).toBe("written\n");
  });
});

test("the card and the console show the state, the next step and the warning on uncommitted work", async () => {
  const { fixture, model, screen } = await useScreen();
  fixture.write({ "draft.txt": "draft" });
  model.on("Brief of work", makeBashReply("echo work > work.txt"), "Wrote it.");
  await screen.callTools(makeSpawnCall("work", ISOLATED));
  const card = await screen.waitForText(
    "not applied",
    "Next: /subagents apply",
    "uncommitted work is not in the worktree",
  );
  const subagentId = /subagents apply (\w{8})/.exec(card)![1]!;

  await screen.submit("/subagents");
  await screen.waitForText("worktree not applied");
  await screen.press("w");
  await screen.waitForText("Remove the worktree and the branch");
  await screen.press("y");
  await screen.waitForText("worktree discarded");
  await screen.press("Escape");
  await screen.waitForText("State: discarded");
  await screen.submit(`/subagents apply ${subagentId}`);
  await screen.waitForText("State: applied", "Next: commit it");
  expect(fixture.read("work.txt")).toBe("work\n");
});
