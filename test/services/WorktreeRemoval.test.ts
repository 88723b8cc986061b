import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { onTestFinished, vi } from "vitest";
import { DEFAULT_FILES, makeWorktrees, useWorktrees } from "../support/worktrees.ts";

const LINES = "1\n2\n3\n4\n5\n6\n7\n";
const SAVED = { saveWork: () => Effect.succeed([]) };
const setUp = useWorktrees({ ...DEFAULT_FILES, "a.txt": LINES });

describe("without proof that its work exists elsewhere, a worktree is kept", () => {
  it.live.each([
    ["touch debug.log", "debug.log"],
    ["touch untracked.txt", "untracked.txt"],
    ["chmod +x a.txt", "a.txt"],
    ["rm a.txt", "a.txt"],
    [String.raw`touch $'caf\xe9.txt'`, "caf"],
    ["git commit -q --allow-empty -m Own", "the branch subagent/0000aaaa"],
    ["git switch -q --detach; git commit -q --allow-empty -m Stray; git switch -q -", "commit"],
    ["rm .git", "no longer a Git worktree"],
    ["git worktree lock .", "is locked"],
  ] as const)("after `%s`", ([work, reason]) =>
    Effect.gen(function* () {
      const { openWorktree, pruneWorktree } = yield* setUp;
      const { worktree, runInWorktree, closeScope } = yield* openWorktree();
      runInWorktree(work);
      yield* closeScope;
      expect(yield* pruneWorktree(worktree)).toContain(reason);
      expect(existsSync(join(worktree.path, "src/b.txt"))).toBe(true);
    }),
  );

  it.live.each([
    'git checkout -q --detach subagent/0000aaaa; rm -r "$PWD-worktrees"/*',
    "git checkout -q --detach subagent/0000aaaa",
    "git branch subagent/0000bbbb subagent/0000aaaa",
    "git worktree add -q --detach ../trial subagent/0000aaaa",
    "git checkout subagent/0000aaaa -- .; git reset -q --hard",
  ])("after the user's `%s`", (command) =>
    Effect.gen(function* () {
      const { openWorktree, pruneWorktree, runShell } = yield* setUp;
      const { runInWorktree, endTurn } = yield* openWorktree();
      runInWorktree("echo work > a.txt");
      const worktree = yield* endTurn;
      runShell(command);
      expect(yield* pruneWorktree(worktree)).toContain("not merged or applied");
      expect(runShell("git show subagent/0000aaaa:a.txt")).toBe("work");
    }),
  );

  it.live("but loses its copies at expiry, except a written one, and gets them again for a later turn", () =>
    Effect.gen(function* () {
      const { openWorktree, beginTurn, pruneWorktree, runShell } = yield* setUp;
      runShell("mkdir node_modules; touch .env node_modules/a node_modules/b");
      const { runInWorktree, writeFile, endTurn } = yield* openWorktree();
      yield* writeFile("node_modules/a", "patched");
      const worktree = yield* endTurn;
      expect(worktree.offBranchPaths).toEqual(["node_modules/a"]);
      expect(yield* pruneWorktree(worktree)).toContain("node_modules/a");
      const listCopies = () => runInWorktree("ls -d .env node_modules/* 2>/dev/null | xargs; cat node_modules/a");
      expect(listCopies()).toBe("node_modules/a\npatched");
      yield* beginTurn(worktree);
      expect(listCopies()).toBe(".env node_modules/a node_modules/b\npatched");
    }),
  );
});

describe("with that proof, it is removed", () => {
  it.live.each([
    "git merge -q subagent/0000aaaa",
    'rm -r "$PWD-worktrees"/*; git merge -q subagent/0000aaaa',
    "git branch feature subagent/0000aaaa",
    "git merge -q --squash subagent/0000aaaa; git commit -qm Squash",
    "git checkout subagent/0000aaaa -- .; sed -i s/7/mine/ a.txt",
  ])("after the user's `%s`", (command) =>
    Effect.gen(function* () {
      const { openWorktree, pruneWorktree, runShell, listRemnants } = yield* setUp;
      const { runInWorktree, endTurn } = yield* openWorktree();
      runInWorktree("sed -i s/1/work/ a.txt; mkdir node_modules; touch node_modules/installed");
      runInWorktree("mkdir -p .pytest_cache/v; cd .pytest_cache; echo '*' > .gitignore; touch CACHEDIR.TAG v/x");
      const worktree = yield* endTurn;
      runShell(command);
      expect(yield* pruneWorktree(worktree)).toBeUndefined();
      expect(listRemnants()).toEqual([]);
    }),
  );

  it.live("when its last lease ends, and a later turn creates it again with all of its work", () =>
    Effect.gen(function* () {
      const { openWorktree, beginTurn, runShell, listRemnants } = yield* setUp;
      const { runInWorktree, commit, closeScope } = yield* openWorktree();
      const work = "echo work > a.txt; echo result > out.log";
      runInWorktree(work);
      const worktree = yield* commit;
      runShell(work);
      yield* closeScope;
      expect(listRemnants()).toEqual([]);
      const second = yield* beginTurn(worktree);
      expect(runInWorktree("cat a.txt out.log")).toBe("work\nresult");
      yield* second.endTurn;
      runShell("git reflog expire --expire=now --all; git gc -q --prune=now");
      yield* beginTurn(worktree);
      expect(runInWorktree("cat a.txt out.log")).toBe("work\nresult");
    }),
  );

  it.live("but not while a subagent of another process, or any other process, is using it", () =>
    Effect.gen(function* () {
      const { openWorktree, pruneWorktree, root, listRemnants } = yield* setUp;
      const { worktree, cwd, closeScope } = yield* openWorktree();
      const otherProcess = yield* makeWorktrees(root);
      const shell = yield* Effect.gen(function* () {
        yield* (yield* otherProcess.acquireWorktree(worktree, { cwd })).completeSetup;
        yield* closeScope;
        expect(yield* pruneWorktree(worktree)).toContain(`is in use by process ${process.pid}`);
        expect((yield* Effect.flip(otherProcess.discardWorktree(worktree, SAVED))).message).toContain(
          "running subagent",
        );
        return spawn("sleep", ["60"], { cwd: join(cwd, "src") });
      }).pipe(Effect.scoped);
      onTestFinished(() => void shell.kill());
      expect(yield* pruneWorktree(worktree)).toContain(`is in use by process ${shell.pid}`);
      shell.kill();
      yield* Effect.promise(() => once(shell, "exit"));
      expect(yield* pruneWorktree(worktree)).toBeUndefined();
      expect(listRemnants()).toEqual([]);
    }),
  );
});

it.live("pruning runs no command for each worktree that reads every branch or worktree, so its cost is linear", () =>
  Effect.gen(function* () {
    const { openWorktree, worktrees, runShell, readFile, root, listRemnants } = yield* setUp;
    const mergedWorktrees = yield* Effect.forEach(["0000aaaa", "0000bbbb", "0000cccc"], (id) =>
      Effect.flatMap(openWorktree({ id }), ({ runInWorktree, endTurn }) => {
        runInWorktree(`touch ${id}`);
        return Effect.tap(endTurn, () => Effect.sync(() => runShell(`git merge -q subagent/${id}`)));
      }),
    );
    vi.stubEnv("GIT_TRACE", join(root, "trace"));
    const pruneWorktree = yield* worktrees.makePruner;
    for (const worktree of mergedWorktrees) yield* pruneWorktree(worktree, { dryRun: false, isShared: false });
    expect(readFile("../trace").match(/git (for-each-ref|worktree|branch)|--branches|--all/g)).toEqual([
      "git for-each-ref",
    ]);
    expect(listRemnants()).toEqual([]);
  }),
);

it.live("discarding removes work too, refuses a branch that the user has checked out, and is final", () =>
  Effect.gen(function* () {
    const { openWorktree, beginTurn, worktrees, runShell, listRemnants } = yield* setUp;
    const { runInWorktree, endTurn } = yield* openWorktree();
    runInWorktree("echo work > a.txt");
    const worktree = yield* endTurn;
    const getBranchState = Effect.flatMap(worktrees.makeBranchInspector, (inspect) => inspect(worktree));
    expect(yield* getBranchState).toBeUndefined();
    runInWorktree("git switch -q --detach");
    runShell("git switch -q subagent/0000aaaa");
    expect((yield* Effect.flip(worktrees.discardWorktree(worktree, SAVED))).message).toContain("branch checked out in");
    const tip = runShell("git rev-parse HEAD; git switch -q main");
    expect(yield* worktrees.discardWorktree(worktree, SAVED)).toBe(tip);
    expect([listRemnants(), yield* getBranchState]).toEqual([[], "discarded"]);
    expect((yield* Effect.flip(beginTurn(worktree))).message).toContain("is gone");
    runShell(`git merge -q ${tip}`);
    expect(yield* getBranchState).toBe("merged");
  }),
);
