import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as TestClock from "effect/testing/TestClock";
import { vi } from "vitest";
import { useRepository } from "../support/repository.ts";
import { waitUntil } from "../support/wait.ts";
import { readProcFile } from "../support/fixture.ts";
import { makeWorktrees, useWorktrees } from "../support/worktrees.ts";

const setUp = useWorktrees();

/** Waits for a hook that writes its pid to `file`. */
const awaitHookPid = (file: string) =>
  Effect.promise(() => waitUntil(() => existsSync(file) && Number(readFileSync(file))));
const awaitExit = (pid: number) => Effect.promise(() => waitUntil(() => readProcFile(pid, "cmdline") === ""));

describe("planning", () => {
  it.live("computes the path and the branch, detects uncommitted work, and creates nothing", () =>
    Effect.gen(function* () {
      const { worktrees, repo, runShell, listRemnants } = yield* setUp;
      const path = `${repo}-worktrees/subagent-0000aaaa`;
      const base = runShell("git rev-parse HEAD");
      expect(yield* worktrees.planWorktree({ subagentId: "0000aaaa", cwd: join(repo, "src") })).toEqual({
        worktree: {
          repo,
          path,
          branch: "subagent/0000aaaa",
          base,
          sourceBranch: "main",
          leftBehind: false,
          changed: false,
        },
        cwd: join(path, "src"),
      });
      runShell("git config status.showUntrackedFiles no; touch new.txt");
      expect((yield* worktrees.planWorktree({ subagentId: "0000aaaa", cwd: repo })).worktree.leftBehind).toBe(true);
      expect(listRemnants()).toEqual([]);
    }),
  );

  it.live("refuses a directory outside Git, a repository with no commit, and a machine without Git", () =>
    Effect.gen(function* () {
      const { root, repo } = useRepository();
      const worktrees = yield* makeWorktrees(root);
      const getRefusal = (cwd: string) =>
        Effect.map(Effect.flip(worktrees.planWorktree({ subagentId: "0000aaaa", cwd })), (error) => error.message);
      expect(yield* getRefusal(root)).toMatch(/needs a Git repository.*git init/s);
      expect(yield* getRefusal(repo)).toMatch(/has no commit yet.*first commit/);
      vi.stubEnv("PATH", root);
      expect(yield* getRefusal(repo)).toContain("not on PATH");
    }),
  );
});

describe("creation", () => {
  it.live("works from an untracked subdirectory of a linked worktree, regardless of GIT_DIR", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, root, repo } = yield* setUp;
      runShell("git worktree add -q -b side ../side; cd ../side; echo side > a.txt; git commit -qam Side; mkdir fresh");
      vi.stubEnv("GIT_DIR", join(repo, ".git"));
      const { worktree, cwd } = yield* openWorktree({ cwd: join(root, "side/fresh") });
      expect(cwd).toBe(join(root, "side-worktrees/subagent-0000aaaa/fresh"));
      expect(existsSync(cwd)).toBe(true);
      expect(readFileSync(join(worktree.path, "a.txt"), "utf8")).toBe("side\n");
    }),
  );

  it.live("creates and commits six concurrently, while another process adds and removes its own", () =>
    Effect.gen(function* () {
      const { openWorktree, worktrees, runShell, repo } = yield* setUp;
      const churn =
        "for n in $(seq 30); do git worktree add -q --detach ../o$n; git worktree remove ../o$n; done; true";
      const other = promisify(execFile)("bash", ["-c", churn], { cwd: repo });
      const ids = [1, 2, 3, 4, 5, 6].map((n) => `0000000${n}`);
      const createAndCommit = (id: string) =>
        Effect.gen(function* () {
          const { worktree, runInWorktree, closeScope } = yield* openWorktree({ id });
          runInWorktree(`echo ${id} > a.txt`);
          expect(yield* worktrees.commitWorktree(worktree, id)).toMatchObject({
            changed: true,
            commitError: undefined,
          });
          yield* closeScope;
        });
      yield* Effect.forEach(ids, createAndCommit, { concurrency: "unbounded" });
      yield* Effect.promise(() => other);
      expect(ids.map((id) => runShell(`git show subagent/${id}:a.txt`))).toEqual(ids);
    }),
  );

  it.live("leaves nothing when interrupted in the user's post-checkout hook", () =>
    Effect.gen(function* () {
      const { openWorktree, writeHook, root, listRemnants } = yield* setUp;
      writeHook("post-checkout", `touch made-by-hook; echo $$ > ${root}/pid; exec sleep 999`);
      const creation = yield* Effect.forkChild(openWorktree());
      const pid = yield* awaitHookPid(`${root}/pid`);
      yield* Fiber.interrupt(creation);
      yield* awaitExit(pid);
      expect(listRemnants()).toEqual([]);
    }),
  );

  it.live("leaves nothing when interrupted in the middle of a copy", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, root, listRemnants } = yield* setUp;
      // It never stops writing to its destination, which is its last argument.
      runShell(`mkdir node_modules ../bin; echo mine > node_modules/x
        echo '#!/bin/bash
        mkdir -p "\${!#}"; echo $$ > ${root}/pid; while :; do mkdir -p "\${!#}/$((++n % 50))"; done' > ../bin/cp; chmod +x ../bin/cp`);
      vi.stubEnv("PATH", `${root}/bin:${process.env.PATH}`);
      const creation = yield* Effect.forkChild(openWorktree());
      const pid = yield* awaitHookPid(`${root}/pid`);
      yield* Fiber.interrupt(creation);
      yield* awaitExit(pid);
      expect([listRemnants(), runShell("cat node_modules/*")]).toEqual([[], "mine"]);
    }),
  );

  it.live("leaves nothing when the checkout fails, and does not take over a branch of its name", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, listRemnants } = yield* setUp;
      runShell("echo '* filter=f' > .git/info/attributes; git config filter.f.clean cat");
      runShell("git config filter.f.smudge false; git config filter.f.required true");
      expect((yield* Effect.flip(openWorktree())).message).toMatch(/could not be created.*filter/s);
      expect(listRemnants()).toEqual([]);
      runShell("git branch subagent/0000aaaa");
      expect((yield* Effect.flip(openWorktree())).message).toContain("exists already");
      expect(listRemnants()).toEqual(["subagent/0000aaaa"]);
    }),
  );
});

describe("committing", () => {
  it.live("commits as the user, without ignored files, also in the clean-up of a cancelled turn", () =>
    Effect.gen(function* () {
      const { openWorktree, worktrees, runShell } = yield* setUp;
      vi.stubEnv("GIT_AUTHOR_NAME", "From the environment");
      const { worktree, runInWorktree } = yield* openWorktree();
      runInWorktree("echo c > c.txt; rm a.txt; touch debug.log");
      const commit = worktrees.commitWorktree(worktree, "--amend $(x) 中文");
      yield* Fiber.await(yield* Effect.forkChild(Effect.ensuring(Effect.interrupt, commit)));
      expect(runShell("git show --name-status --format='%an: %s' subagent/0000aaaa")).toBe(
        "From the environment: --amend $(x) 中文\n\nD\ta.txt\nA\tc.txt",
      );
    }),
  );

  it.live.each([
    ["a failing hook", "printf '#!/bin/sh\necho lint failed; exit 1' > $HOOK", /lint failed/],
    ["a hook that fails without output", "printf '#!/bin/sh\nexit 1' > $HOOK", /status 1/],
    ["a hook that reads the terminal", "printf '#!/bin/sh\nread answer < /dev/tty' > $HOOK", /tty/],
    ["signing that fails", "git config commit.gpgSign true; git config gpg.program false", /sign/],
    ["no identity", "git config --global --remove-section user; git config user.useConfigOnly true", /identity|email/],
  ] as const)("keeps the work and reports the error with %s", ([, arrange, error]) =>
    Effect.gen(function* () {
      const { openWorktree, worktrees, pruneWorktree, runShell } = yield* setUp;
      runShell(`HOOK=.git/hooks/pre-commit; ${arrange}; chmod -R +x .git/hooks`);
      const { worktree, runInWorktree, closeScope } = yield* openWorktree();
      runInWorktree("echo work > a.txt");
      const after = yield* worktrees.commitWorktree(worktree, "Work");
      expect(after.commitError).toMatch(error);
      expect(after.changed).toBe(true);
      yield* closeScope;
      expect(yield* pruneWorktree(after)).toContain("not merged or applied: a.txt");
      expect(runInWorktree("cat a.txt")).toBe("work");
    }),
  );

  it.effect("times out a hook that never exits, and the next turn's commit works", () =>
    Effect.gen(function* () {
      const { openWorktree, worktrees, writeHook, root } = yield* setUp;
      writeHook("pre-commit", `echo $$ > ${root}/pid; exec sleep 999`);
      const { worktree, runInWorktree } = yield* openWorktree();
      runInWorktree("echo work > a.txt");
      const committing = yield* Effect.forkChild(Effect.uninterruptible(worktrees.commitWorktree(worktree, "Work")));
      const pid = yield* awaitHookPid(`${root}/pid`);
      yield* TestClock.adjust("2 minutes");
      const failed = yield* Fiber.join(committing);
      expect(failed.commitError).toContain("had not finished");
      yield* awaitExit(pid);
      writeHook("pre-commit", "true");
      expect((yield* worktrees.commitWorktree(failed, "Work")).commitError).toBeUndefined();
    }),
  );

  it.live.each(["git switch -qc elsewhere", "git switch -q --detach", "true"])(
    "collects the subagent's own commits and its uncommitted files on the branch after `%s`",
    (move) =>
      Effect.gen(function* () {
        const { openWorktree, worktrees, runShell } = yield* setUp;
        const { worktree, runInWorktree } = yield* openWorktree();
        runInWorktree(`${move}; echo own > a.txt; git commit -qam Own; echo left > c.txt`);
        expect((yield* worktrees.commitWorktree(worktree, "Left")).commitError).toBeUndefined();
        expect(runShell("git log --format=%s main..subagent/0000aaaa")).toBe("Left\nOwn");
      }),
  );

  it.live("commits to no other branch, and commits no conflict markers", () =>
    Effect.gen(function* () {
      const { openWorktree, worktrees } = yield* setUp;
      const { worktree, runInWorktree } = yield* openWorktree();
      runInWorktree("echo one > a.txt; git commit -qam One; git switch -qc other main; echo two > a.txt");
      expect((yield* worktrees.commitWorktree(worktree, "Work")).commitError).toContain("refs/heads/other");
      runInWorktree("git commit -qam Two; git switch -q -; git merge other || true");
      expect((yield* worktrees.commitWorktree(worktree, "Work")).commitError).toContain("conflicts");
      expect(runInWorktree("git log --format=%s -1")).toBe("One");
    }),
  );
});

describe("the branch", () => {
  it.live.each([
    ["an ignored file", "echo x > out.log", ["out.log"]],
    ["a nested repository with no commit", "git init -q app; echo x > app/x", ["app/"]],
    [
      "a nested repository that it committed",
      "git init -q app; cd app; git commit -q --allow-empty -m X; cd ..; git add app; git commit -qm X",
      ["app"],
    ],
    ["a file in a submodule", "echo x > vendor/lib/fix.js", ["vendor/lib"]],
    ["a commit in a submodule", "cd vendor/lib; echo x > lib.js; git commit -qam X", ["vendor/lib"]],
  ] as const)("lacks %s, which is named and keeps the worktree", ([, command, paths]) =>
    Effect.gen(function* () {
      const { openWorktree, addSubmodule, pruneWorktree, runShell } = yield* setUp;
      addSubmodule();
      const { runInWorktree, endTurn } = yield* openWorktree();
      runInWorktree(`echo work > a.txt; ${command}`);
      const worktree = yield* endTurn;
      expect(worktree).toMatchObject({ changed: true, commitError: undefined, offBranchPaths: paths });
      expect(runShell("git diff --name-only main subagent/0000aaaa")).toBe("a.txt");
      runShell("git merge -q subagent/0000aaaa");
      expect(yield* pruneWorktree(worktree)).toContain(paths[0].replace("/", "").slice(0, 3));
    }),
  );

  it.live("never gets a copy or a symlink into the checkout, even if the subagent committed it", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, repo } = yield* setUp;
      runShell("mkdir node_modules dist; touch node_modules/x .env AGENTS.md; echo dist/ >> .git/info/exclude");
      const { runInWorktree, endTurn } = yield* openWorktree();
      runInWorktree(`rm -r node_modules; ln -s '${repo}/node_modules' '${repo}/dist' .; echo work > a.txt
        git add -f .env node_modules; git commit -qm Own; git rm -q .gitignore`);
      expect(yield* endTurn).toMatchObject({ commitError: undefined, ignoredPaths: undefined });
      expect(runShell("git diff --name-only main subagent/0000aaaa")).toBe(".gitignore\na.txt");
    }),
  );

  it.live("is flagged if it adds a path that the checkout ignores, which a merge would overwrite", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell } = yield* setUp;
      runShell("echo mine > notes.log");
      const { runInWorktree, endTurn } = yield* openWorktree();
      runInWorktree("echo theirs > notes.log; git add -f notes.log; touch :other");
      expect((yield* endTurn).ignoredPaths).toEqual(["notes.log"]);
    }),
  );

  it.live("gets a new file outside a sparse checkout's cone, and loses none of the absent files", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell } = yield* useWorktrees({ "in/a": "a", "out/b": "b", top: "t" });
      runShell("git sparse-checkout set --sparse-index in");
      const { runInWorktree, endTurn } = yield* openWorktree();
      expect(runInWorktree("ls")).toBe("in\ntop");
      runInWorktree("mkdir other; echo new > other/c");
      expect((yield* endTurn).commitError).toBeUndefined();
      expect(runShell("git diff --name-status main subagent/0000aaaa")).toBe("A\tother/c");
    }),
  );
});
