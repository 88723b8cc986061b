import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { useChanges } from "../support/changes.ts";
import { readFileTree } from "../support/fileTree.ts";

const LINES = Array.from({ length: 20 }, (_, index) => `line ${index + 1}\n`).join("");
const FILES = { "a.txt": LINES, "b.txt": "b\n", "src/c.txt": "c\n", ".gitignore": ".env\nbuild/\n" };

describe("undo and then apply restore every byte and mode", () => {
  it.live.each<[string, string, string]>([
    [
      "of uncommitted, untracked, ignored and hidden files",
      `echo mine >> a.txt; echo notes > notes.txt; echo KEY=1 > .env; chmod 600 .env notes.txt
       git update-index --skip-worktree b.txt; git update-index --assume-unchanged src/c.txt`,
      "git show HEAD:a.txt > a.txt; rm notes.txt; echo KEY= > .env; echo x > b.txt; echo x > src/c.txt",
    ],
    [
      "of binary files, modes, symlinks and odd names",
      "printf '\\0\\1' > bin; ln -s a.txt link; mkdir $'d\\xe9'; echo old > $'d\\xe9/caf\\xe9'; ln -s b.txt gone",
      `printf '\\0\\2' > bin; chmod +x b.txt; ln -sf b.txt link; rm -r $'d\\xe9' gone; echo x > gone; touch $'n\\n"l' ./-n`,
    ],
    [
      "of more content than is read at once",
      "for n in 1 2 3 4; do yes $n | head -c 3000000 > big$n; done",
      "truncate -s 1 big?; echo x > b.txt",
    ],
    [
      "when files and directories swap",
      "mkdir -p d/e; touch d/e/f; mkdir real; echo r > real/c.txt",
      "rm b.txt; mkdir -p b.txt/x; touch b.txt/x/y; rm -r d src; echo file > d; ln -s real src",
    ],
    [
      "under line-ending conversion and filters",
      `git config core.autocrlf true; git config filter.up.clean 'tr a-z A-Z'
       echo '* text=auto filter=up merge=union' > .gitattributes; printf 'x\\r\\ny\\n' > b.txt`,
      "printf 'z\\r\\n' > b.txt",
    ],
    [
      "of a deleted nested repository",
      "git init -q app; cd app; mkdir build; echo 1 > build/t; echo 2 > u; git add build; git commit -qm X",
      "rm -rf app",
    ],
    [
      "with a held index.lock and a merge in progress",
      "git rev-parse HEAD > .git/MERGE_HEAD; echo staged > b.txt; git add b.txt; touch .git/index.lock",
      "echo x > b.txt",
    ],
    ["in a sparse checkout", "git sparse-checkout set other", "mkdir src; echo x > src/c.txt; rm b.txt"],
    ["before the first commit", "rm -rf .git; git init -q", "rm a.txt; touch n"],
    ["outside Git", "rm -rf .git", "rm a.txt; mv src app"],
    ["in a SHA-256 repository", "rm -rf .git; git init -q --object-format=sha256; git add .", "rm a.txt"],
  ])("%s", ([, setUpScript, command]) =>
    Effect.gen(function* () {
      const { beginTurn, changes, repo, runShell } = yield* useChanges(FILES);
      runShell(setUpScript);
      const listGitFiles = () => runShell("[ ! -e .git ] || find .git -type f -printf '%p %s %T@\\n'");
      const [before, gitFiles] = [readFileTree(repo), listGitFiles()];
      const turn = yield* beginTurn();
      yield* turn.runCommand(command);
      yield* turn.endTurn;
      const after = readFileTree(repo);
      expect((yield* changes.undo({ id: turn.id })).conflicts).toEqual([]);
      expect(readFileTree(repo)).toEqual(before);
      expect((yield* changes.apply({ id: turn.id })).conflicts).toEqual([]);
      expect([readFileTree(repo), listGitFiles()]).toEqual([after, gitFiles]);
    }),
  );
});

it.live("diff and undo cover all turns and nobody else's edits, without the working store or the user's objects", () =>
  Effect.gen(function* () {
    const { agentDir, beginTurn, changes, makeWriter, readFile, runShell } = yield* useChanges(FILES);
    runShell("echo KEY=secret > .env");
    const writer = makeWriter();
    const first = yield* beginTurn(writer);
    yield* first.runCommand("sed -i 's/^line 2$/first/' a.txt; echo KEY=other > .env");
    yield* first.endTurn;
    runShell("sed -i 's/^line 10$/user/' a.txt");
    const second = yield* beginTurn(writer);
    yield* second.runCommand("sed -i 's/^line 19$/second/' a.txt");
    yield* second.writeFile("build/out.js", "built\n");
    yield* second.endTurn;
    runShell("sed -i 's/^line 14$/later/' a.txt; rm -rf .git; git init -q");
    rmSync(join(agentDir, "checkpoints"), { recursive: true });

    const diff = yield* changes.getDiff({ id: first.id });
    expect(diff.patch.match(/^[+-]\w.*/gm)).toEqual(["-line 2", "+first", "-line 19", "+second"]);
    expect(diff.patch).toContain("File .env was modified. Its content is not shown: ignored by Git.");
    expect(diff.files).toEqual([
      { path: ".env", change: "modified", linesAdded: 1, linesRemoved: 1, omitted: "ignored", isApplied: true },
      { path: "a.txt", change: "modified", linesAdded: 2, linesRemoved: 2, isApplied: true },
      { path: "build/out.js", change: "added", linesAdded: 1, linesRemoved: 0, omitted: "ignored", isApplied: true },
    ]);
    expect((yield* changes.undo({ id: first.id })).files).toEqual([
      { path: ".env", change: "modified" },
      { path: "a.txt", change: "modified" },
      { path: "build/out.js", change: "deleted" },
    ]);
    expect(readFile("a.txt")).toBe(LINES.replace("line 10", "user").replace("line 14", "later"));
    expect([readFile(".env"), runShell("ls")]).toEqual(["KEY=secret\n", "a.txt\nb.txt\nsrc"]);
    expect(yield* changes.getState(first.id)).toEqual({ appliedFileCount: 0, unappliedFileCount: 3 });
  }),
);

it.live.each([
  ["the subagent", "mv a.txt z.txt", "echo user >> z.txt", "a.txt", `${LINES}user\n`],
  ["the user", "sed -i 1d a.txt", "mv a.txt z.txt", "z.txt", LINES],
] as const)("undo follows a rename by %s", ([, command, userCommand, path, expected]) =>
  Effect.gen(function* () {
    const { beginTurn, changes, readFile, runShell } = yield* useChanges(FILES);
    const turn = yield* beginTurn();
    yield* turn.runCommand(command);
    yield* turn.endTurn;
    runShell(userCommand);
    yield* changes.undo({ id: turn.id });
    expect([readFile(path), runShell("ls [az].txt")]).toEqual([expected, path]);
  }),
);

it.live("a conflict changes nothing and lists the files, and paths take out the others", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, readFile, repo, runShell } = yield* useChanges(FILES);
    const turn = yield* beginTurn();
    yield* turn.runCommand("sed -i 's/^line 2$/x/' a.txt; rm b.txt; echo x > src/c.txt; echo new > n.txt");
    yield* turn.endTurn;
    runShell("sed -i 's/^x$/user/' a.txt; mkdir b.txt; echo KEY=1 > b.txt/.env; echo user >> n.txt");
    const before = readFileTree(repo);
    expect(yield* changes.undo({ id: turn.id })).toMatchObject({ files: [], conflicts: ["a.txt", "b.txt", "n.txt"] });
    expect(readFileTree(repo)).toEqual(before);
    expect((yield* changes.undo({ id: turn.id, paths: ["src/"] })).files).toEqual([
      { path: "src/c.txt", change: "modified" },
    ]);
    expect(readFile("src/c.txt")).toBe("c\n");
  }),
);

it.live("undo leaves an unattributed file unless it is named, and skips a file over 8 MB", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, readFile, runShell } = yield* useChanges(FILES);
    const turn = yield* beginTurn();
    yield* turn.runCommand("touch own; truncate -s 9M big");
    yield* changes.beginParentCall("1", { _tag: "Tool" });
    yield* turn.runCommand("echo x > b.txt");
    expect(yield* turn.settleTurn).toMatchObject({ unattributed: ["b.txt"], notStored: ["big"] });
    expect(yield* changes.undo({ id: turn.id, paths: ["."] })).toMatchObject({
      files: [{ path: "own" }],
      skipped: ["big"],
    });
    expect([readFile("b.txt"), runShell("ls big")]).toEqual(["x\n", "big"]);
    yield* changes.undo({ id: turn.id, paths: ["b.txt"] });
    expect(readFile("b.txt")).toBe("b\n");
    expect((yield* changes.apply({ id: turn.id })).files.map(({ path }) => path)).toEqual(["b.txt", "own"]);
  }),
);

it.live("apply reverses an undo exactly, although others had changed a mode or reverted a line", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, repo, runShell } = yield* useChanges(FILES);
    const turn = yield* beginTurn();
    yield* turn.runCommand("sed -i 's/^line 2$/x/; s/^line 12$/y/' a.txt; chmod +x a.txt; echo new > n.txt");
    yield* turn.endTurn;
    runShell("sed -i 's/^x$/line 2/' a.txt; chmod -x a.txt; chmod 600 n.txt");
    const before = readFileTree(repo);
    expect((yield* changes.undo({ id: turn.id })).files).toHaveLength(2);
    yield* changes.apply({ id: turn.id });
    expect(readFileTree(repo)).toEqual(before);
  }),
);

it.live("a batch id covers its tasks", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, makeWriter, repo } = yield* useChanges(FILES);
    const before = readFileTree(repo);
    const turns = yield* Effect.forEach([1, 2], () => beginTurn(makeWriter(), { batchId: "b1234567" }));
    for (const index of [0, 1, 0]) yield* turns[index]!.runCommand(`echo ${index} >> b.txt`);
    yield* Effect.forEach(turns, (turn) => turn.endTurn);
    expect(yield* changes.getDiff({ id: "b12" })).toMatchObject({
      linesAdded: 3,
      subagentIds: turns.map(({ id }) => id),
    });
    yield* changes.undo({ id: "b1234567" });
    expect(readFileTree(repo)).toEqual(before);
  }),
);

it.live("apply merges a worktree's changes into the main checkout, after the worktree is gone", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, makeWriter, readFile, repo, root, runShell } = yield* useChanges(FILES);
    runShell("git worktree add -q ../side; echo user >> a.txt");
    const worktree = { repo, path: join(root, "side"), branch: "side", base: "", leftBehind: false, changed: false };
    const turn = yield* beginTurn(makeWriter({ cwd: worktree.path, worktree }));
    yield* turn.runCommand("sed -i 1d a.txt");
    yield* turn.endTurn;
    runShell("git worktree remove --force ../side");
    expect((yield* changes.apply({ id: turn.id })).files).toEqual([{ path: "a.txt", change: "modified" }]);
    expect(readFile("a.txt")).toBe(`${LINES.slice("line 1\n".length)}user\n`);
  }),
);

it.live("apply reverses the undo of a follow-up, and leaves an attempt that was undone before it", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, makeWriter, repo } = yield* useChanges(FILES);
    const writer = makeWriter();
    const selection = { id: writer.subagentId };
    const runAndUndo = Effect.fnUntraced(function* (command: string) {
      const turn = yield* beginTurn(writer);
      yield* turn.runCommand(command);
      yield* turn.endTurn;
      const fileTree = readFileTree(repo);
      yield* changes.undo(selection);
      return fileTree;
    });
    yield* runAndUndo("echo first > b.txt; touch first.txt");
    const secondAttempt = yield* runAndUndo("echo second > b.txt");

    const { conflicts, notes } = yield* changes.apply(selection);
    expect([conflicts, notes]).toEqual([[], [expect.stringContaining("earlier turn")]]);
    expect(readFileTree(repo)).toEqual(secondAttempt);
    expect((yield* changes.apply(selection)).conflicts).toEqual(["b.txt"]);
    const { files } = yield* changes.apply({ ...selection, paths: ["first.txt"] });
    expect(files).toEqual([{ path: "first.txt", change: "added" }]);
  }),
);
