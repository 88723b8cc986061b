// The work in a worktree that no tool call recorded: apply delivers it, and discard saves it or refuses.
import { existsSync } from "node:fs";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { advanceClock, awaitCondition } from "../support/app.ts";
import { startWorktreeApp } from "../support/worktreeApp.ts";

const writeLargeFile = (path: string, word: string) => `yes ${word} | head -c 9000000 > ${path}`;

describe.each(["apply", "discard, then apply"])("%s", (steps) => {
  it.live("brings large files, ignored output, and the edits of the user and of a commit hook; undo reverts them", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes, worktreeWork, getState } = yield* startWorktreeApp();
      runShell(`for name in changed deleted written; do ${writeLargeFile("$name.bin", "$name")}; done
        echo dist >> .gitignore; git add -A; git commit -qm Large
        printf '#!/bin/sh\\necho formatted >> src/b.txt\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`);
      const hashFiles = (directory: string) =>
        runShell(`cd ${directory}; find . -name .git -prune -o -type f -printf '%m ' -exec sha1sum {} ';' | sort -k3`);
      const originalFiles = hashFiles(".");
      const { id, worktree } = yield* runSubagent([
        `${writeLargeFile("added.bin", "added")}; echo more >> changed.bin; rm deleted.bin; sed -i s/1/theirs/ a.txt`,
        "mkdir -p dist/lib; echo built > dist/lib/main.js",
        { path: "written.bin", content: "small\n" },
      ]);
      runShell(`cd ${worktree.path}; sed -i s/2/mine/ a.txt; echo mine > notes.txt; chmod +x notes.txt`);
      const expectedFiles = hashFiles(worktree.path);
      if (steps !== "apply") yield* worktreeWork.discard({ id });
      expect((yield* changes.getDiff({ id })).patch.length).toBeLessThan(5000);
      expect(yield* changes.apply({ id })).toMatchObject({ conflicts: [], skipped: [] });
      expect([hashFiles("."), yield* getState(id)]).toEqual([expectedFiles, "applied"]);
      yield* changes.undo({ id });
      expect(hashFiles(".")).toBe(originalFiles);
    }),
  );
});

describe("apply", () => {
  it.live("brings an edit that the user made between two turns, also after an earlier apply", () =>
    Effect.gen(function* () {
      const { runSubagent, playTurn, subagents, runShell, changes } = yield* startWorktreeApp();
      const { id, worktree } = yield* runSubagent([`sed -i s/1/first/ a.txt; ${writeLargeFile("data.bin", "first")}`]);
      yield* changes.apply({ id });
      runShell(`cd ${worktree.path}; sed -i s/2/mine/ a.txt; sed -i s/b/mine/ src/b.txt`);
      const job = yield* subagents.followUp(id, "again");
      yield* playTurn("again", ["sed -i s/3/second/ a.txt; echo second | tee -a data.bin >> src/b.txt"]);
      yield* job.result;
      expect(yield* changes.apply({ id })).toMatchObject({ conflicts: [], skipped: [] });
      expect(runShell("cat a.txt src/b.txt | xargs; tail -c 7 data.bin")).toBe(
        "first mine second 4 5 mine second\nsecond",
      );
    }),
  );

  it.live("of an earlier run leaves out the work of a later run in the same worktree", () =>
    Effect.gen(function* () {
      const { batches, playTurn, runShell, changes } = yield* startWorktreeApp();
      const job = yield* batches.chain(
        ["first", "second"].map((prompt) => ({ prompt, role: "implement", worktree: true })),
      );
      yield* playTurn("first", [`touch one.txt; ${writeLargeFile("data.bin", "first")}`]);
      yield* playTurn("second", ["touch two.txt; echo second >> data.bin"]);
      const [firstId = "", secondId = ""] = (yield* job.result).tasks.map(({ result }) => result?.subagentId);
      expect((yield* changes.apply({ id: firstId })).files).toEqual([{ path: "one.txt", change: "added" }]);
      yield* changes.apply({ id: secondId });
      expect(runShell("ls two.txt; tail -c 7 data.bin")).toBe("two.txt\nsecond");
    }),
  );

  it.live("keeps the checkout's own ignored files, says so, and brings no cache", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes, getState } = yield* startWorktreeApp();
      runShell(
        "printf 'dist\\n.venv\\n' >> .gitignore; git commit -qam Ignore; mkdir dist; echo mine | tee dist/a.js > build.log",
      );
      const { id } = yield* runSubagent([
        "touch new.txt; mkdir dist .venv; echo theirs | tee dist/a.js dist/b.js build.log > .venv/pyvenv.cfg",
      ]);
      expect(yield* changes.apply({ id })).toMatchObject({
        files: [{ path: "dist/b.js" }, { path: "new.txt" }],
        notes: [expect.stringContaining("ignored files: build.log, dist/a.js.")],
      });
      expect([runShell("cat dist/a.js build.log"), yield* getState(id)]).toEqual(["mine\nmine", "applied"]);
      runShell("rm build.log");
      expect((yield* changes.apply({ id })).files).toEqual([{ path: "build.log", change: "added" }]);
      yield* changes.undo({ id });
      expect(runShell("ls dist *.log 2>/dev/null | xargs; cat dist/a.js")).toBe("dist: a.js\nmine");
    }),
  );

  it.live("leaves out what the setup hook changed, and what a sparse checkout lacks is not deleted", () =>
    Effect.gen(function* () {
      const settings = { worktreeSetupHook: "sed -i s/5/hook/ a.txt" };
      const { runSubagent, runShell, changes } = yield* startWorktreeApp(settings);
      const { id, worktree } = yield* runSubagent(["sed -i s/1/theirs/ a.txt; echo theirs > src/b.txt"]);
      runShell(`git -C ${worktree.path} sparse-checkout set docs; test ! -e ${worktree.path}/src`);
      yield* changes.apply({ id });
      expect(runShell("cat a.txt src/b.txt | xargs")).toBe("theirs 2 3 4 5 theirs");
    }),
  );

  it.live("brings edits in a submodule's submodule and in a nested repository, whose ignored file the diff hides", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes, worktreeWork } = yield* startWorktreeApp();
      runShell(`git config --global protocol.file.allow always
        git init -q ../inner; (cd ../inner; seq 5 > inner.txt; git add .; git commit -qm Inner)
        git init -q ../outer; (cd ../outer; git submodule add -q ../inner; git commit -qm Outer)
        git submodule add -q ../outer; git submodule update -q --init --recursive; git commit -qm Submodule`);
      const { id, worktree } = yield* runSubagent(["sed -i s/1/theirs/ outer/inner/inner.txt; git init -q app"]);
      runShell(
        `cd ${worktree.path}; sed -i s/2/mine/ outer/inner/inner.txt; cd app; echo key > .gitignore; echo SECRET > key`,
      );
      runShell("sed -i s/5/checkout/ outer/inner/inner.txt");
      yield* worktreeWork.discard({ id });
      expect((yield* changes.getDiff({ id })).patch).not.toContain("SECRET");
      yield* changes.apply({ id });
      expect(runShell("cat outer/inner/inner.txt app/key | xargs")).toBe("theirs mine 3 4 checkout SECRET");
    }),
  );

  it.live.each(["set --sparse-index src", "set --no-cone /src/ /.gitignore"])(
    "works after `git sparse-checkout %s`, also outside the patterns",
    (command) =>
      Effect.gen(function* () {
        const { runSubagent, runShell, changes } = yield* startWorktreeApp();
        runShell(`mkdir docs; touch docs/old.md; git add docs; git commit -qm Docs; git sparse-checkout ${command}`);
        const { id, worktree } = yield* runSubagent(["mkdir docs; echo new > docs/new.md; echo theirs >> src/b.txt"]);
        runShell(`sed -i s/b/mine/ ${worktree.path}/src/b.txt`);
        expect(yield* changes.apply({ id })).not.toHaveProperty("notes");
        expect(runShell("cat docs/* src/b.txt | xargs")).toBe("new mine theirs");
        expect(runShell(`git diff --name-only main ${worktree.branch} | xargs`)).toBe("docs/new.md src/b.txt");
      }),
  );

  it.live("follows the user's rename, and brings no symlink to an ignored directory of the checkout", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes } = yield* startWorktreeApp();
      runShell("echo dist/ >> .gitignore; git commit -qam Ignore");
      const { id, worktree } = yield* runSubagent(["sed -i s/1/theirs/ a.txt; ln -s ../../project/dist dist"]);
      runShell("git mv a.txt renamed.txt; mkdir dist; echo mine > dist/x");
      expect((yield* changes.apply({ id })).files).toEqual([{ path: "renamed.txt", change: "modified" }]);
      expect(runShell(`git diff --name-only main ${worktree.branch}; cat dist/x`)).toBe("a.txt\nmine");
    }),
  );

  it.live("still brings the work after the user has switched the worktree to a commit without it", () =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes, worktreeWork } = yield* startWorktreeApp();
      const { id, worktree } = yield* runSubagent(["touch new.txt"]);
      runShell(`git -C ${worktree.path} switch -q --detach main`);
      expect((yield* Effect.flip(worktreeWork.discard({ id }))).message).toContain(worktree.branch);
      expect((yield* changes.apply({ id })).files).toEqual([{ path: "new.txt", change: "added" }]);
    }),
  );
});

it.effect("a worktree that is created again has the work that its branch lacks, also after an undo", () =>
  Effect.gen(function* () {
    const { runSubagent, playTurn, subagents, runShell, changes } = yield* startWorktreeApp();
    runShell("printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    const { id, worktree } = yield* runSubagent([
      "sed -i s/1/first/ a.txt; rm src/b.txt; echo out > out.log; ln -s a.txt link",
    ]);
    yield* changes.apply({ id });
    yield* advanceClock("3 minutes");
    yield* awaitCondition(() => !existsSync(worktree.path));
    yield* changes.undo({ id });
    const job = yield* subagents.followUp(id, "again");
    yield* playTurn("again", ["sed -i s/2/second/ a.txt"]);
    yield* job.result;
    yield* changes.apply({ id });
    for (const directory of [worktree.path, "."]) {
      const description = runShell(
        `cd ${directory}; { cat a.txt out.log; readlink link; find . -name b.txt; } | xargs`,
      );
      expect(description).toBe("first second 3 4 5 out a.txt");
    }
  }),
);

it.live("discard refuses a command's ignored file over 1 GB, and a large file in a copy that was given to write", () =>
  Effect.gen(function* () {
    const { runSubagent, runShell, worktreeWork } = yield* startWorktreeApp();
    runShell(`mkdir node_modules; ${writeLargeFile("node_modules/bundle.js", "code")}`);
    const { id } = yield* runSubagent([
      "truncate -s 2G model.log",
      { path: "node_modules/bundle.js", content: "patched" },
    ]);
    expect((yield* Effect.flip(worktreeWork.discard({ id }))).message).toContain("model.log, node_modules/bundle.js");
  }),
);

describe("discard refuses, unless it is forced,", () => {
  it.live.each([
    ["git init -q app; git -C app commit -q --allow-empty -m Own", "commits in the repository app"],
    ["git switch -q --detach; git commit -q --allow-empty -m Stray; git switch -q -", "commit"],
    ["truncate -s 2G model.log", "model.log"],
    ['git commit -q --allow-empty -m Own; rm -r "$PWD"', "the branch subagent/"],
  ] as const)("after the user's `%s`", ([command, reason]) =>
    Effect.gen(function* () {
      const { runSubagent, runShell, changes, worktreeWork } = yield* startWorktreeApp();
      const { id, worktree } = yield* runSubagent(["touch new.txt"]);
      runShell(`cd ${worktree.path}; ${command}`);
      const { message } = yield* Effect.flip(worktreeWork.discard({ id }));
      expect([message, runShell(`git branch --list ${worktree.branch}`)]).toEqual([
        expect.stringMatching(new RegExp(`${reason}.*--force`, "s")),
        expect.stringContaining(worktree.branch),
      ]);
      yield* worktreeWork.discard({ id, force: true });
      expect([existsSync(worktree.path), runShell("git branch --list 'subagent/*'")]).toEqual([false, ""]);
      expect((yield* worktreeWork.discard({ id })).worktrees).toMatchObject([{ wasAbsent: true }]);
      expect((yield* changes.apply({ id })).files).toEqual([{ path: "new.txt", change: "added" }]);
    }),
  );
});
