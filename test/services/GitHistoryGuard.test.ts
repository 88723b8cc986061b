// The Git command guard on commits, refs, staged changes, unfinished operations and other repositories.
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { useChanges } from "../support/changes.ts";
import { expectDecisions } from "../support/gitGuard.ts";

const FILES = { "user.txt": "u\n", "src/own.txt": "o\n", "src/saved.txt": "s\n" };
const CONFLICTING_BRANCH = `git switch -qc other; echo 1 > user.txt; git commit -qam One
  git switch -q main; echo 2 > user.txt; git commit -qam Two`;

for (const isSandboxed of [true, false]) {
  it.live(`protects a file that the user saves between two commands (isSandboxed: ${isSandboxed})`, () =>
    Effect.gen(function* () {
      const { beginTurn, makeClaimingWriter, runShell } = yield* useChanges(FILES);
      const turn = yield* beginTurn(makeClaimingWriter("src"));
      const runCommand = (command: string) =>
        turn.runCall({ _tag: "Shell", command, isSandboxed }, () => runShell(command));
      yield* runCommand("ls");
      // The checkpoint that ends a sandboxed command runs in the background, and this check waits for it.
      yield* turn.checkCommand("true");
      runShell("echo saved > src/saved.txt; echo new > src/notes.txt");
      for (const command of ["git restore src/saved.txt", "git checkout . && git clean -fd", "git clean -fd src"]) {
        const { problem, fix } = yield* Effect.flip(runCommand(command));
        expect(problem).toMatch(/src\/(saved|notes)\.txt/);
        expect(fix).not.toMatch(/restore|checkout|reset|clean|\brm\b/);
      }
    }),
  );
}

it.live("protects the user's commits and refs, and not the subagent's own", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("git branch mine; git tag v1; echo 2 > user.txt; git commit -qam Mine; git branch -qu mine");
    const turn = yield* beginTurn();
    const rewrites = ["git reset HEAD~1 && git checkout -- .", "git reset --soft @^", "git commit --amend -m x"];
    yield* expectDecisions(turn, {
      refused: [
        ...rewrites,
        ...["rebase mine", "rebase -i --root", "pull --rebase", "reset $BASE"].map((args) => `git ${args}`),
        ...["-D mine", "-d mine", "-f mine", "-m new", "-C main mine", "-D $X"].map((args) => `git branch ${args}`),
        ...["tag -d v1", "update-ref -d refs/heads/mine", "update-ref HEAD mine"].map((args) => `git ${args}`),
        ...["push -f", "push origin :mine", "push origin +main", "fetch . +main:mine"].map((args) => `git ${args}`),
        ...["reflog expire --all", "gc --prune=now", "filter-branch"].map((args) => `git ${args}`),
      ],
      allowed: ["git branch new; git branch -D absent; git tag v2; git push; git fetch; git gc; git reset user.txt"],
    });
    yield* turn.runCommand("echo x > src/own.txt && git commit -qm Own src/own.txt && git branch own");
    yield* expectDecisions(turn, { allowed: [...rewrites, "git branch -D own"], refused: ["git reset HEAD~2"] });
    runShell("git commit -q --allow-empty -m Later; git branch -f own");
    yield* expectDecisions(turn, { refused: ["git reset HEAD~1", "git branch -D own"] });
  }),
);

it.live("protects the user's branches and worktrees, beside a worktree that the subagent adds", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("git commit -q --allow-empty -m Mine; git branch mine; git branch spare; git worktree add -qd ../user");
    const turn = yield* beginTurn();
    yield* turn.runCommand("git worktree add -q ../a mine; git worktree add -qd ../b; git worktree add -qb own ../c");
    yield* expectDecisions(turn, {
      refused: [
        "git worktree remove ../user",
        "git worktree remove $DIRECTORY",
        "git worktree add -B spare ../d HEAD~1",
        "git -C ../a reset --hard HEAD~1",
        "git -C ../a commit --amend -m x",
        "git -C ../b checkout -B spare HEAD~1",
        "git -C ../b switch --force-create=spare",
      ],
      allowed: [
        "git worktree add -B new ../d && git worktree remove ../d",
        "git worktree remove ../b",
        "git -C ../a reset --hard",
        "git -C ../b reset --hard HEAD~1",
        "git -C ../b switch -C new",
        "git -C ../c reset --hard HEAD~1",
      ],
    });
  }),
);

it.live("protects the user's staged changes", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("echo staged > user.txt; git add user.txt; echo unstaged > user.txt");
    const turn = yield* beginTurn();
    yield* turn.writeFile("src/own.txt", "edit");
    yield* expectDecisions(turn, {
      refused: [
        "git add src/own.txt && git commit -m x",
        ...["--squash HEAD", "--reuse-message HEAD", "--cleanup strip -m x"].map((args) => `git commit ${args}`),
        ...["reset", "reset HEAD", "restore --staged .", "rm --cached user.txt", "add user.txt"].map(
          (args) => `git ${args}`,
        ),
      ],
      allowed: ["git reset src/own.txt", "git restore -S src"],
    });
    yield* turn.runCommand("git add src/own.txt && git commit -qm x -- src/own.txt");
    expect(runShell("git show :user.txt; git show HEAD:user.txt")).toBe("staged\nu");
  }),
);

for (const operation of ["merge", "rebase", "cherry-pick"]) {
  it.live(`protects the user's ${operation} in progress`, () =>
    Effect.gen(function* () {
      const { beginTurn, runShell } = yield* useChanges(FILES);
      // With the conflict resolved to HEAD, only the operation itself is at risk.
      runShell(`${CONFLICTING_BRANCH}; git ${operation} other || git checkout HEAD user.txt`);
      const turn = yield* beginTurn();
      for (const args of [`${operation} --abort`, `${operation} --quit`, "reset --hard", "commit -m x"])
        expect(yield* turn.checkCommand(`git ${args}`)).toContain(`a ${operation} that someone else started`);
    }),
  );
}

it.live("lets a subagent abort its own merge beside the user's edit", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell, readFile } = yield* useChanges(FILES);
    runShell(`${CONFLICTING_BRANCH}; echo saved > src/saved.txt`);
    const turn = yield* beginTurn();
    yield* turn.runCommand("git merge other || true");
    yield* turn.runCommand("git merge --abort");
    expect([readFile("user.txt"), readFile("src/saved.txt")]).toEqual(["2\n", "saved\n"]);
  }),
);

it.live("applies in a nested or unrelated repository, but not in one that the subagent creates", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("git clone -q . app; git clone -q . ../other; echo mine | tee app/user.txt ../other/user.txt");
    yield* expectDecisions(yield* beginTurn(), {
      refused: ["cd app && git reset --hard", "git -C ../other checkout .", "mkdir new && cd new && git stash"],
      allowed: ["git -C app restore src", "git clone . new && cd new && git checkout -b x"],
    });
  }),
);
