// Worktree subagents from spawn to apply, with real tools in an in-process worker.
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { advanceClock, awaitCondition } from "../support/app.ts";
import { startWorktreeApp } from "../support/worktreeApp.ts";

describe("apply", () => {
  it.live("merges with the user's edits, undo takes it out, and after a discard it still works", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes, worktreeWork, getState } = yield* startWorktreeApp();
      const { id, worktree } = yield* runSubagent(["sed -i s/1/theirs/ a.txt"]);
      const readLines = () => runShell("xargs < a.txt");
      runShell("sed -i s/5/mine/ a.txt");
      expect(yield* getState(id)).toBe("notApplied");
      yield* changes.apply({ id });
      expect([readLines(), runShell("git status --short"), yield* getState(id)]).toEqual([
        "theirs 2 3 4 mine",
        "M a.txt",
        "applied",
      ]);
      yield* changes.undo({ id });
      expect([readLines(), yield* getState(id)]).toEqual(["1 2 3 4 mine", "notApplied"]);

      expect((yield* Effect.flip(worktreeWork.discard({ id, paths: ["a.txt"] }))).message).toContain("takes no paths");
      yield* worktreeWork.discard({ id });
      expect([existsSync(worktree.path), runShell("git branch --list 'subagent/*'"), yield* getState(id)]).toEqual([
        false,
        "",
        "discarded",
      ]);
      yield* changes.apply({ id });
      runShell("git checkout -q .");
      yield* changes.apply({ id });
      expect(readLines()).toBe("theirs 2 3 4 5");
    }),
  );

  it.live(
    "brings nested repositories, submodules and written ignored files, but nothing that a command did to a copy",
    () =>
      Effect.gen(function* () {
        const { runSubagent, runShell, changes, cwd } = yield* startWorktreeApp();
        runShell(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m Lib
        for path in vendor/lib vendor/absent; do git -c protocol.file.allow=always submodule add -q ../lib $path; done
        git commit -qm Submodules; git submodule deinit -q vendor/absent
        mkdir node_modules; echo mine | tee node_modules/x .env > .env.local`);
        const { id, receipt, worktree } = yield* runSubagent([
          `git init -q app; echo new > app/main.js; cd vendor/lib; echo fix > fix.js; git add fix.js; git commit -qm Fix`,
          `echo theirs | tee .env > node_modules/x; rm -r node_modules; ln -s ${cwd}/node_modules .`,
          ...["vendor/absent/fix.js", "notes.log", ".env.local"].map((path) => ({ path, content: "written\n" })),
        ]);
        const expectedPaths = [".env.local", "app/main.js", "notes.log", "vendor/absent/fix.js", "vendor/lib/fix.js"];
        expect(receipt?.changed.map(({ path }) => path)).toEqual(expectedPaths);
        expect(worktree.offBranchPaths).toEqual(
          expect.arrayContaining([".env.local", "app/", "notes.log", "vendor/absent/fix.js", "vendor/lib"]),
        );
        yield* changes.apply({ id });
        expect(runShell(`cat ${expectedPaths.join(" ")} .env node_modules/x | xargs`)).toBe(
          "written new written written fix mine mine",
        );
      }),
  );

  it.live("on another branch says so, and on a conflict changes nothing", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes, getState } = yield* startWorktreeApp();
      const { id, worktree } = yield* runSubagent(["sed -i s/1/theirs/ a.txt; touch new.txt"]);
      runShell("git switch -qc other; sed -i s/1/other/ a.txt; git commit -qam Other");
      expect(yield* changes.apply({ id })).toMatchObject({
        conflicts: ["a.txt"],
        notes: ["The worktree started from the branch main, but the checkout is on the branch other."],
      });
      expect(runShell("git status --short")).toBe("");
      runShell(`git switch -q main; git merge -q ${worktree.branch}`);
      expect(yield* getState(id)).toBe("merged");
    }),
  );

  it.live("of a chain's last step brings every step, because they share one worktree", () =>
    Effect.gen(function* () {
      const { batches, playTurn, runShell, changes } = yield* startWorktreeApp();
      const job = yield* batches.chain(
        ["first", "second"].map((prompt) => ({ prompt, role: "implement", worktree: true })),
      );
      yield* playTurn("first", ["echo one > one.txt"]);
      yield* playTurn("second", ["cp one.txt two.txt"]);
      yield* changes.apply({ id: (yield* job.result).tasks[1]!.result!.subagentId });
      expect(runShell("cat one.txt two.txt")).toBe("one\none");
    }),
  );
});

it.effect("an applied worktree goes when its session closes, and a follow-up continues in it", () =>
  Effect.gen(function* () {
    const { runSubagent, playTurn, subagents, runShell, changes, getState } = yield* startWorktreeApp();
    const { id, worktree } = yield* runSubagent(["sed -i s/1/first/ a.txt"]);
    yield* changes.apply({ id });
    expect(existsSync(worktree.path)).toBe(true);
    yield* advanceClock("3 minutes");
    yield* awaitCondition(() => !existsSync(worktree.path));
    expect(yield* getState(id)).toBe("applied");

    const job = yield* subagents.followUp(id, "again");
    yield* playTurn("again", ["sed -i s/first/second/ a.txt"]);
    yield* job.result;
    expect(yield* getState(id)).toBe("notApplied");
    yield* changes.apply({ id });
    expect(runShell("head -1 a.txt")).toBe("second");
  }),
);

describe("a new worktree's first checkpoint", () => {
  it.live("stores none of the files that Git has checked out", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell } = yield* startWorktreeApp();
      const { worktree, receipt } = yield* runSubagent(["echo 6 >> a.txt"]);
      expect(receipt).toMatchObject({ changed: [{ path: "a.txt", change: "modified" }], linesAdded: 1 });
      const store = runShell(`dirname $(grep -rlx --include=root ${worktree.path} ..)`);
      expect(runShell(`git --git-dir=${store} cat-file --batch-check <<< $(git rev-parse HEAD:src/b.txt)`)).toMatch(
        / missing$/,
      );
    }),
  );

  it.live.each(["git config core.autocrlf true", "git sparse-checkout set --sparse-index docs"])(
    "has the bytes of the files after `%s`",
    (configuration) =>
      Effect.gen(function* () {
        const { runSubagent, runShell, changes } = yield* startWorktreeApp();
        runShell(
          `${configuration}; git add -A; git commit -q --allow-empty -m Configure; rm a.txt; git checkout a.txt`,
        );
        const expectedContent = runShell("cat a.txt; echo 6");
        const { id, receipt } = yield* runSubagent(["echo 6 >> a.txt"]);
        expect(receipt).toMatchObject({ changed: [{ path: "a.txt" }], linesAdded: 1, linesRemoved: 0 });
        yield* changes.apply({ id });
        expect(runShell("cat a.txt")).toBe(expectedContent);
      }),
  );
});

describe("the setup hook", () => {
  it.live("delays the first tool call, but not the first model request", () =>
    Effect.gen(function* () {
      const { run, home, runShell } = yield* startWorktreeApp({
        worktreeSetupHook: 'cat "$MING_CHECKOUT/../pipe" > ready.log',
      });
      runShell("mkfifo ../pipe");
      const { job, turn } = yield* run("work", { role: "implement", worktree: true });
      turn.callTool("bash", { command: "cp ready.log seen.txt" });
      yield* Effect.promise(() => writeFile(join(home, "pipe"), "ready"));
      yield* awaitCondition(() => turn.script.requestCount === 2);
      turn.answer("Done.");
      expect(runShell(`git show ${(yield* job.result).worktree!.branch}:seen.txt`)).toBe("ready");
    }),
  );

  it.live("fails the turn with its output, and no tool runs", () =>
    Effect.gen(function* () {
      const { run, home, runShell } = yield* startWorktreeApp({
        worktreeSetupHook: 'cat "$MING_CHECKOUT/../pipe"; exit 1',
      });
      runShell("mkfifo ../pipe");
      const { job, turn } = yield* run("work", { role: "implement", worktree: true });
      turn.callTool("bash", { command: `touch ${home}/ran` });
      yield* Effect.promise(() => writeFile(join(home, "pipe"), "no lockfile"));
      expect(yield* job.result).toMatchObject({ status: "failed", error: expect.stringContaining("no lockfile") });
      expect(runShell("ls ..; git branch")).not.toMatch(/^ran|project-worktrees|subagent/m);
    }),
  );
});
