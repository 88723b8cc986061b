import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Arbitrary from "effect/Arbitrary";
import * as Effect from "effect/Effect";
import { useChanges } from "../support/changes.ts";
import { readFileTree } from "../support/fileTree.ts";
import { assertProperty, makeElementArbitrary, makeIntegerArbitrary } from "../support/property.ts";

const USER = 3;
const TEXT = Array.from({ length: 24 }, (_, index) => `line ${index}\n`).join("");
const PATHS = ["a.txt", "a.txt", "b.txt", "b.txt", "src/c.txt", "new/d.txt", ".env"];

const editArbitrary = Arbitrary.all({
  author: makeIntegerArbitrary(0, USER),
  tool: makeElementArbitrary(["Write", "Shell"]),
  operation: makeElementArbitrary(["line", "line", "line", "line", "delete", "chmod", "binary", "symlink"]),
  path: makeElementArbitrary(PATHS),
});
type Edit = { author: number; operation: string; path: string };

/** Each author has lines of its own, so that most edits merge. `index` makes every version unique. */
const applyEdit = (repo: string, { author, operation, path }: Edit, index: number) => {
  const file = join(repo, path);
  const stats = fs.lstatSync(file, { throwIfNoEntry: false });
  fs.mkdirSync(dirname(file), { recursive: true });
  if (operation === "chmod" && stats?.isFile()) return fs.chmodSync(file, stats.mode ^ 0o100);
  if (operation === "line" && stats?.isFile()) {
    const lines = fs.readFileSync(file, "latin1").split("\n");
    lines[author * 6] = `edit ${index} by ${author}`;
    return fs.writeFileSync(file, lines.join("\n"), "latin1");
  }
  fs.rmSync(file, { force: true });
  if (operation === "symlink") fs.symlinkSync(`target-${index}`, file);
  else if (operation !== "delete") fs.writeFileSync(file, Buffer.from([0, 255, index]), { mode: 0o600 });
};

it.live("with three writers and a user, undo keeps the others' edits, and apply restores every byte and mode", () =>
  Effect.gen(function* () {
    let undoCount = 0;
    const checkEdits = Effect.fnUntraced(function* (edits: ReadonlyArray<Edit & { tool: "Write" | "Shell" }>) {
      const files = { "a.txt": TEXT, "b.txt": `${TEXT}b\n`.toUpperCase(), "src/c.txt": "c\n", ".gitignore": ".env\n" };
      const { beginTurn, changes, repo } = yield* useChanges(files);
      const turns = yield* Effect.all([beginTurn(), beginTurn(), beginTurn()]);
      for (const [index, edit] of edits.entries()) {
        const access =
          edit.tool === "Write"
            ? { _tag: edit.tool, path: join(repo, edit.path) }
            : { _tag: edit.tool, command: "make" };
        const execute = () => applyEdit(repo, edit, index);
        yield* turns[edit.author]?.runCall(access, execute) ?? Effect.sync(execute);
      }
      const receipts = yield* Effect.forEach(turns, (turn) => turn.settleTurn);
      const before = readFileTree(repo);
      for (const [author, { changed, unattributed }] of receipts.entries()) {
        const ownPaths = edits.filter((edit) => edit.author === author).map(({ path }) => path);
        expect([changed.filter(({ path }) => !ownPaths.includes(path)), unattributed]).toEqual([[], []]);
        if (changed.length === 0) continue;
        const { id } = turns[author]!;
        const { files: undoneFiles, conflicts } = yield* changes.undo({ id });
        if (undoneFiles.length > 0) {
          undoCount++;
          const undone = readFileTree(repo);
          for (const [path, content] of Object.entries(before)) {
            if (!ownPaths.includes(path)) expect(undone[path]).toBe(content);
            for (const line of content.match(/edit \d+ by \d/g) ?? []) {
              expect(undone[path]?.includes(line) === true, line).toBe(!line.endsWith(`by ${author}`));
            }
          }
          expect((yield* changes.apply({ id })).conflicts).toEqual([]);
        }
        expect(conflicts.filter((path) => !ownPaths.includes(path))).toEqual([]);
        expect(readFileTree(repo)).toEqual(before);
      }
    }, Effect.scoped);
    const runCount = Number(process.env.MING_PROPERTY_RUNS ?? 6);
    const editsArbitrary = Arbitrary.all(Array.from({ length: 10 }, () => editArbitrary));
    yield* assertProperty(editsArbitrary, checkEdits, { seed: 13, runs: runCount });
    expect(undoCount).toBeGreaterThanOrEqual(runCount / 2);
  }),
);
