import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { useChanges } from "../support/changes.ts";
import { expectDecisions } from "../support/gitGuard.ts";

const FILES = { "user.txt": "u\n", "clean.txt": "c\n", "src/own.txt": "o\n", "lib/d.txt": "d\n" };

it.live("refuses what would lose the user's edits, and allows the safe forms", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("git branch other; git branch lib; echo edit > user.txt; touch notes.txt");
    const turn = yield* beginTurn();
    yield* turn.runCommand("git init -q ../scratch");
    yield* turn.writeFile("src/own.txt", "edit");
    yield* turn.writeFile("src/new.txt", "new");
    yield* expectDecisions(turn, {
      refused: [
        ...["", "-u", "push -m list", "pop", "drop", "clear", "apply", "push src/own.txt"].map(
          (args) => `git stash ${args}`,
        ),
        ...["--hard", "--hard HEAD", "HEAD~1 --hard", "--merge"].map((args) => `git reset ${args}`),
        ...["-fd", "-f notes.txt", "-fdx src", "-f -e n"].map((args) => `git clean ${args}`),
        ...["other", "lib", "-b new", "-", "--detach", "remote-only", "-f", "-f main"].map(
          (args) => `git checkout ${args}`,
        ),
        ...[".", "-- .", "user.txt", "HEAD user.txt", "-- '*.txt'", "-- $FILE"].map((args) => `git checkout ${args}`),
        ...["other", "-c new", "--discard-changes main"].map((args) => `git switch ${args}`),
        ...[".", "user.txt", "-SW .", "-s HEAD :/", "{user,clean}.txt"].map((args) => `git restore ${args}`),
        ...["-A", "--all", ".", "-u", "*.txt"].map((args) => `git add ${args}`),
        ...["-a", "-am x", "--all -m x", "-m x .", '-am"$why"'].map((args) => `git commit ${args}`),
        "git -C . stash",
        "cd src && git reset --hard",
        "cd src && git add -A",
        "git -C src restore ../user.txt",
        "cd missing; git reset --hard",
        'cd "$(git rev-parse --show-toplevel)" && git checkout .',
        "(cd ../scratch && git status); git stash",
        "git diff --name-only | xargs git restore",
        "git rm -f user.txt",
        "git pull --rebase --autostash",
        "git rebase main other",
        "git bisect start",
      ],
      allowed: [
        ...["list", "show -p", "--help"].map((args) => `git stash ${args}`),
        ...["-n", "-fdn", "--dry-run -x", "-f src/new.txt", "-fd src"].map((args) => `git clean ${args}`),
        ...["src/own.txt", "-- src", "HEAD -- src/own.txt", "clean.txt", "main"].map((args) => `git checkout ${args}`),
        ...["src/own.txt", "--staged .", "--source HEAD src"].map((args) => `git restore ${args}`),
        ...["src", "-A src", "src/own.txt user.txt", "-n ."].map((args) => `git add ${args}`),
        ...["-m -a", "-m 'git stash'", '--message="$why"', "-m x src/own.txt"].map((args) => `git commit ${args}`),
        "git status && git diff && git log -p && git reset src/own.txt",
        "cd src && git checkout . && git add .",
        "git -C ../scratch reset --hard HEAD~1",
        "cd ~/scratch && git stash",
      ],
    });
    expect(yield* turn.checkCommand("git checkout .")).toMatch(/in user\.txt\. Leave other people's edits in place/);
  }),
);

it.live("decides from the authors of the current uncommitted edits", () =>
  Effect.gen(function* () {
    const { beginTurn, makeClaimingWriter, runShell } = yield* useChanges(FILES);
    const wholeTreeCommands = ["git reset --hard", "git checkout .", "git add -A", "git commit -am x"];
    const turn = yield* beginTurn(makeClaimingWriter("src"));
    yield* turn.runCommand("echo edit > src/own.txt");
    yield* expectDecisions(turn, { allowed: wholeTreeCommands });
    const sibling = yield* beginTurn(makeClaimingWriter("lib"));
    yield* expectDecisions(turn, { refused: wholeTreeCommands, allowed: ["git restore src", "git restore lib"] });
    yield* sibling.writeFile("lib/d.txt", "edit");
    yield* sibling.endTurn;
    yield* expectDecisions(turn, { refused: [...wholeTreeCommands, "git restore lib"], allowed: ["git clean -fd"] });
    runShell("git commit -qm Theirs lib");
    yield* expectDecisions(turn, { allowed: wholeTreeCommands });
  }),
);

it.live("does not count a file as its own if anyone else's edit is in it", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, runShell, repo } = yield* useChanges(FILES);
    runShell("echo before > user.txt");
    const turn = yield* beginTurn();
    runShell("echo during > clean.txt");
    for (const file of ["user.txt", "clean.txt", "lib/d.txt"]) yield* turn.writeFile(file, "edit");
    yield* changes.beginParentCall("1", { _tag: "Write", path: join(repo, "lib/d.txt") });
    runShell("echo parent >> lib/d.txt");
    yield* changes.endParentCall("1");
    yield* expectDecisions(turn, {
      refused: ["git restore user.txt", "git restore clean.txt", "git restore lib/d.txt"],
    });
  }),
);

it.live("allows discarding its command's change, but not a file that the user saved since", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    const turn = yield* beginTurn();
    yield* turn.runCommand("echo formatted > src/own.txt");
    yield* turn.checkCommand("ls");
    runShell("echo saved > user.txt");
    yield* expectDecisions(turn, {
      refused: ["git checkout .", "git reset --hard"],
      allowed: ["git restore src/own.txt"],
    });
  }),
);

it.live("keeps ownership of its edits across turns, until another author changes the file", () =>
  Effect.gen(function* () {
    const { beginTurn, makeWriter, runShell } = yield* useChanges(FILES);
    const sameWriter = makeWriter();
    const first = yield* beginTurn(sameWriter);
    yield* first.writeFile("src/own.txt", "edit");
    yield* first.writeFile("user.txt", "edit");
    yield* first.endTurn;
    yield* (yield* beginTurn(sameWriter)).endTurn;
    runShell("echo more >> user.txt");
    yield* expectDecisions(yield* beginTurn(sameWriter), {
      allowed: ["git restore src"],
      refused: ["git restore user.txt"],
    });
    yield* expectDecisions(yield* beginTurn(), { refused: ["git restore src"] });
  }),
);

it.live("allows any command in a subagent's worktree, except on its branch, the stash or other checkouts", () =>
  Effect.gen(function* () {
    const { beginTurn, makeWriter, runShell, root, repo } = yield* useChanges(FILES);
    runShell("git worktree add -q -b subagent/x ../own; git branch other; echo edit > ../own/user.txt");
    const path = join(root, "own");
    const worktree = { repo, path, branch: "subagent/x", base: "", leftBehind: false, changed: false };
    yield* expectDecisions(yield* beginTurn(makeWriter({ cwd: path, worktree })), {
      allowed: [
        "git reset --hard HEAD~1 && git clean -fdx",
        "git checkout . && git checkout user.txt && git checkout other -- src",
        "git add -A && git commit -am x",
        "git switch subagent/x",
        "git stash list && git stash apply",
        `git -C '${repo}' log`,
      ],
      refused: [
        "git checkout other",
        "git switch -c new",
        "git stash",
        "git stash pop",
        `git -C '${repo}' reset --hard`,
        "cd ../my\\ repo/src && git clean -fd",
        `GIT_DIR='${repo}/.git' GIT_WORK_TREE='${repo}' git checkout .`,
        "git worktree remove --force ../another",
      ],
    });
  }),
);

it.live("judges a Git alias by the commands that it runs", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell(`echo edit > user.txt; git config alias.co checkout; git config alias.undo 'co --'
      git config alias.wipe '!git restore .'; git config alias.nuke '!f() { git reset --hard "$1"; }; f'
      git config alias.st 'status -s'; git config alias.loop loop; git config alias.status stash`);
    const turn = yield* beginTurn();
    yield* expectDecisions(turn, {
      refused: ["git co .", "git undo user.txt", "git undo $FILE", "cd src && git wipe", "git nuke HEAD", "git loop"],
      allowed: ["git st", "git status", "git undo clean.txt", "cd src && git co .", "git absent", "git -C absent st"],
    });
  }),
);

it.live("refuses a command that may lose work in a directory that only the shell can determine", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("git clone -q . ../other; echo mine > ../other/user.txt");
    const turn = yield* beginTurn();
    yield* expectDecisions(turn, {
      refused: [
        'REPO=../other; cd "$REPO" && git checkout .',
        "for d in ../*; do git -C $d reset --hard; done",
        "cd ../oth* && git reset --hard",
        "find .. -name user.txt -execdir git reset --hard \\;",
      ],
      allowed: ['cd "$REPO" && git status && git log && git pull'],
    });
    expect(yield* turn.checkCommand("cd $HOME/other && git clean -fd")).toContain("literal path");
  }),
);

it.live("protects untracked files from a checkout of another commit, and the edits in submodules", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("git rm -q user.txt; git commit -qm Remove; echo mine > user.txt");
    yield* expectDecisions(yield* beginTurn(), {
      refused: [
        "git checkout HEAD~1 user.txt",
        "git submodule update --init --force",
        "git submodule deinit -f lib",
        "git submodule foreach --recursive git reset --hard",
        "git submodule --quiet foreach 'git checkout .'",
      ],
      allowed: ["git checkout HEAD~1 clean.txt", "git submodule update --init", "git submodule foreach git status"],
    });
  }),
);

it.live("refuses what it cannot check", () =>
  Effect.gen(function* () {
    const turn = yield* (yield* useChanges(FILES)).beginTurn();
    expect(yield* turn.checkCommand(`${"$(".repeat(100)}git status`)).toContain("Split it");
    expect(yield* turn.checkCommand("git add clean.txt;".repeat(1000))).toContain("Split it");
    expect(yield* turn.checkCommand("git restore /elsewhere")).toContain("could not be determined");
    expect(yield* turn.checkCommand("git restore 'a\0b'")).toContain("could not be determined");
  }),
);
