import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { vi } from "vitest";
import { formatReceipt } from "../../src/domain/format/Receipt.ts";
import { summarizeReceipt, useChanges } from "../support/changes.ts";

const FILES = { "a.txt": "a\n", "b.txt": "b\n", "src/c.txt": "c\n", "lib/d.txt": "d\n", ".gitignore": "*.log\n" };
const SUBMODULE = `git init -q ../dep; (cd ../dep; echo x > x; echo y > y; git add .; git commit -qm X)
  git -c protocol.file.allow=always submodule -q add ../dep dep; git commit -qm Dep`;

describe("what a command changed", () => {
  it.live.each<[string, string, string, string[]]>([
    ["each kind of change", "", "echo x > a.txt; rm b.txt; touch n", ["modified a.txt", "deleted b.txt", "added n"]],
    ["nothing for the user's edits", "echo x > a.txt; touch n; rm b.txt", "touch a.txt n", []],
    ["a dirty file by content", "echo x > a.txt; echo x > b.txt", "echo y > a.txt; echo x > b.txt", ["modified a.txt"]],
    [
      "a dirty file that is restored",
      "echo x > a.txt; rm b.txt",
      "echo a > a.txt; echo b > b.txt",
      ["modified a.txt", "added b.txt"],
    ],
    ["an untracked directory by file", "mkdir n; touch n/1 n/2", "rm n/1; touch n/3", ["deleted n/1", "added n/3"]],
    [
      "what was committed",
      "",
      "echo x > a.txt; git rm -q b.txt; git commit -qm X a.txt b.txt",
      ["modified a.txt", "deleted b.txt"],
    ],
    ["nothing for committing the user's edit", "echo x > a.txt", "git commit -qm X a.txt", []],
    ["nothing for a change to the index alone", "echo x > a.txt", "git add a.txt; git rm -q --cached b.txt", []],
    ["a moved directory", "", "mv src app", ["added app/c.txt", "deleted src/c.txt"]],
    ["a mode and a link", "ln -s a.txt l", "chmod +x b.txt; ln -sf b.txt l", ["modified b.txt", "modified l"]],
    [
      "names with special characters",
      "",
      "touch '中 \"文\"' $'x\\ny' ./-n",
      ["added -n", "added x\ny", 'added 中 "文"'],
    ],
    ["no file that only stopped being ignored", "touch old.log", ": > .gitignore", ["modified .gitignore"]],
    ["files in a submodule", SUBMODULE, "echo z > dep/x", ["modified dep/x"]],
    ["files in a dirty submodule", `${SUBMODULE}; echo z > dep/x`, "rm dep/y", ["deleted dep/y"]],
    [
      "files in a nested repository",
      "git init -q app; touch app/x app/y",
      "rm app/x; touch app/z",
      ["deleted app/x", "added app/z"],
    ],
    [
      "an ignored file",
      "echo key > x.log",
      "echo example > x.log; touch src/y.log",
      ["added src/y.log", "modified x.log"],
    ],
    [
      "only the tracked files of an ignored directory",
      "mkdir out.log; touch out.log/t out.log/u; git add -f out.log/t",
      "echo x > out.log/t; echo x > out.log/u; touch out.log/n",
      ["modified out.log/t"],
    ],
    [
      "no file of a directory that stopped being ignored",
      "mkdir d.log; touch d.log/x",
      ": > .gitignore",
      ["modified .gitignore"],
    ],
    [
      "files that the index hides",
      "git update-index --skip-worktree a.txt; git update-index --assume-unchanged b.txt",
      "echo x > a.txt; echo x > b.txt",
      ["modified a.txt", "modified b.txt"],
    ],
    ["a name that is not UTF-8", "", "touch $'caf\\xe9.txt' ./:x", ["added :x", "added caf\\xe9.txt"]],
    ["a huge file without reading it", "truncate -s 200G big other", "echo x >> big", ["modified big"]],
  ])("lists %s", ([, setUpScript, command, expected]) =>
    Effect.gen(function* () {
      const { beginTurn, runShell } = yield* useChanges(FILES);
      runShell(setUpScript);
      const turn = yield* beginTurn();
      yield* turn.runCommand(command);
      expect(yield* turn.endTurn).toEqual(expected);
    }),
  );

  it.live("works before the first commit, and lists paths relative to the subagent's cwd", () =>
    Effect.gen(function* () {
      const { beginTurn, makeWriter, runShell, repo } = yield* useChanges();
      runShell("mkdir src; touch old");
      const turn = yield* beginTurn(makeWriter({ cwd: join(repo, "src") }));
      yield* turn.runCommand("touch one ../two; git add one ../old; git commit -qm First");
      expect(yield* turn.endTurn).toEqual(["added ../two", "added one"]);
    }),
  );

  it.live("sees a directory outside Git, and a repository whose index is damaged", () =>
    Effect.gen(function* () {
      const { beginTurn, makeWriter, root, runShell } = yield* useChanges(FILES);
      const outside = yield* beginTurn(makeWriter({ cwd: root }));
      yield* outside.writeFile("written", "x");
      yield* outside.runCommand("touch touched");
      expect(yield* outside.endTurn).toEqual(["added touched", "added written"]);
      runShell("echo junk > .git/index");
      const damaged = yield* beginTurn();
      yield* damaged.runCommand("echo x > a.txt");
      expect(yield* damaged.endTurn).toEqual(["modified a.txt"]);
    }),
  );

  it.live("runs the turn without a checkpoint, and does not claim that nothing changed", () =>
    Effect.gen(function* () {
      const { beginTurn, runShell } = yield* useChanges(FILES);
      runShell("mkdir ../agent; touch ../agent/checkpoints");
      const turn = yield* beginTurn();
      yield* turn.runCommand("touch unseen");
      const text = formatReceipt(yield* turn.settleTurn).join("\n");
      expect(text).toMatch(/Files changed: unknown\n- Not seen: No checkpoint could be taken.*cannot be undone/);
    }),
  );

  it.live("lists line counts, ref moves, refused commands, and only the commands whose last run failed", () =>
    Effect.gen(function* () {
      const { beginTurn, runShell } = yield* useChanges(FILES);
      const oldCommit = runShell("git rev-parse HEAD");
      const turn = yield* beginTurn();
      for (const [command, exitCode] of [
        ["npm test", 1],
        ["make", 2],
        ["npm test", 0],
      ] as const) {
        yield* (yield* turn.beginCall({ _tag: "Shell", command }))(exitCode);
      }
      yield* turn.checkCommand("git stash");
      yield* turn.runCommand("seq 3 > a.txt; git commit -qm X a.txt");
      const receipt = yield* turn.settleTurn;
      expect(receipt).toMatchObject({
        linesAdded: 3,
        linesRemoved: 1,
        refChanges: [{ ref: "main", oldCommit, newCommit: runShell("git rev-parse HEAD") }],
        refusedCommands: [{ command: "git stash", reason: expect.stringContaining("not run") }],
        failedCommands: [{ command: "make", exitCode: 2 }],
      });
      expect(formatReceipt(receipt)).toContainEqual(expect.stringContaining(`main from ${oldCommit.slice(0, 12)} to`));
    }),
  );
});

it.live("lists a written file even if ignored, and only if its content changed", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell("printf same > same.log");
    const turn = yield* beginTurn();
    yield* turn.writeFile("new.log", "x");
    yield* turn.writeFile("same.log", "same");
    yield* turn.writeFile("a.txt", "a\n");
    yield* turn.runCommand("echo broken > b.txt; touch scratch");
    yield* turn.writeFile("b.txt", "b\n");
    yield* turn.writeFile("scratch", "x");
    yield* turn.runCommand("rm scratch");
    expect(yield* turn.endTurn).toEqual(["added new.log"]);
  }),
);

it.live("writes nothing into the user's .git, and concurrent turns share their checkpoints", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell, root } = yield* useChanges(FILES);
    vi.stubEnv("GIT_TRACE", join(root, "trace"));
    runShell("touch -d yesterday a.txt; echo x > b.txt");
    const listGitFiles = () => runShell("find .git -printf '%p %s %T@ %C@\\n'");
    const before = listGitFiles();
    const turns = yield* Effect.all([beginTurn(), beginTurn(), beginTurn(), beginTurn()]);
    yield* turns[0].runCommand("echo b > b.txt");
    runShell(": > ../trace");
    yield* Effect.forEach(turns, (turn) => turn.beginCall({ _tag: "Tool" }), { concurrency: "unbounded" });
    expect(readFileSync(join(root, "trace"), "utf8").match(/built-in: git diff-files/g)).toHaveLength(1);
    yield* Effect.forEach(turns, (turn) => turn.endTurn);
    expect(listGitFiles()).toEqual(before);
  }),
);

describe("attribution", () => {
  const SANDBOXED = { _tag: "Shell", command: "make", isSandboxed: true } as const;

  it.live("attributes by command, and names a change outside the claim in the command's result", () =>
    Effect.gen(function* () {
      const { beginTurn, makeClaimingWriter } = yield* useChanges(FILES);
      const [one, two] = [yield* beginTurn(makeClaimingWriter("src")), yield* beginTurn(makeClaimingWriter("lib"))];
      expect(yield* one.runCommand("touch src/made; rm lib/d.txt")).toMatch(
        /outside your write scope.*: lib\/d\.txt\./,
      );
      expect(yield* two.runCommand("touch lib/made")).toBeUndefined();
      yield* two.writeFile("lib/e.txt", "x");
      expect(yield* two.endTurn).toEqual(["added lib/e.txt", "added lib/made"]);
      const receipt = yield* one.settleTurn;
      expect([summarizeReceipt(receipt), receipt.outOfScope]).toEqual([
        ["deleted lib/d.txt", "added src/made"],
        ["lib/d.txt"],
      ]);
    }),
  );

  it.live.each([
    [false, ["unattributed src/c.txt"], ["unattributed src/c.txt"]],
    [true, ["modified src/c.txt"], []],
  ] as const)(
    "attributes a change during two commands only in the sandbox (isSandboxed: %s)",
    ([isSandboxed, ...expected]) =>
      Effect.gen(function* () {
        const { beginTurn, makeClaimingWriter, runShell } = yield* useChanges(FILES);
        const turns = [yield* beginTurn(makeClaimingWriter("src")), yield* beginTurn(makeClaimingWriter("lib"))];
        yield* Effect.forEach(turns, (turn) => turn.beginCall({ ...SANDBOXED, isSandboxed }));
        runShell("echo x > src/c.txt");
        expect(yield* Effect.forEach(turns, (turn) => turn.endTurn)).toEqual(expected);
      }),
  );

  it.live("omits what the user changes between calls", () =>
    Effect.gen(function* () {
      const { beginTurn, runShell } = yield* useChanges(FILES);
      const turn = yield* beginTurn();
      yield* turn.runCommand("git log");
      runShell("echo user > a.txt; rm b.txt");
      yield* turn.runCommand("ls");
      runShell("touch later");
      expect(formatReceipt(yield* turn.settleTurn)).toEqual(["Receipt:", "- Files changed: none"]);
    }),
  );

  it.live("omits the parent's writes, and leaves shell changes unattributed while the parent's command runs", () =>
    Effect.gen(function* () {
      const { beginTurn, changes, runShell, repo } = yield* useChanges(FILES);
      const turn = yield* beginTurn();
      const endCall = yield* turn.beginCall({ _tag: "Tool" });
      yield* changes.beginParentCall("1", { _tag: "Write", path: join(repo, "a.txt") });
      runShell("echo parent > a.txt; touch one");
      yield* changes.endParentCall("1");
      yield* endCall();
      yield* changes.beginParentCall("2", { _tag: "Shell", command: "make" });
      yield* turn.runCommand("touch two");
      yield* changes.endParentCall("2");
      yield* turn.runCommand("touch three");
      expect(yield* turn.endTurn).toEqual(["added one", "added three", "unattributed two"]);
    }),
  );

  it.live("sees a worktree subagent's change to the main checkout, and does not blame it for others'", () =>
    Effect.gen(function* () {
      const { beginTurn, changes, makeWriter, readFile, runShell, root, repo } = yield* useChanges(FILES);
      runShell("git worktree add -q -b subagent/x ../side; echo mine > a.txt");
      const path = join(root, "side");
      const worktree = { repo, path, branch: "subagent/x", base: "", leftBehind: false, changed: false };
      const [mainTurn, sideTurn] = [yield* beginTurn(), yield* beginTurn(makeWriter({ cwd: path, worktree }))];
      const endCall = yield* sideTurn.beginCall({ _tag: "Shell", command: "make" });
      yield* mainTurn.runCommand("touch made");
      yield* endCall();
      expect(yield* mainTurn.endTurn).toEqual(["added made"]);
      expect(yield* sideTurn.runCommand(`touch own; cd '${repo}' && sed -i s/mine/x/ a.txt`)).toContain("a.txt");
      expect(yield* sideTurn.endTurn).toEqual(["modified ../my repo/a.txt", "added own"]);
      yield* changes.undo({ id: sideTurn.id });
      expect(readFile("a.txt")).toBe("mine\n");
    }),
  );
});
