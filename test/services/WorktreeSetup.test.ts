import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { vi } from "vitest";
import { writeFiles } from "../support/fixture.ts";
import { DEFAULT_FILES, useWorktrees } from "../support/worktrees.ts";

const LIST_FILES = "find . -path ./.git -prune -o -type f -print | cut -c3- | LC_ALL=C sort | xargs";

describe("copies", () => {
  it.live("are .env files, every node_modules and the user's rules by default, and are not work", () =>
    Effect.gen(function* () {
      const { openWorktree, repo, runShell, listRemnants } = yield* useWorktrees();
      runShell("printf '.pi/\\n.venv/\\nAGENTS.md\\n' >> .git/info/exclude");
      const copiedFiles = [
        ".env",
        ".env.local",
        ".pi/settings.json",
        "AGENTS.md",
        "CLAUDE.md",
        "node_modules/x/i.js",
        "src/node_modules/y",
      ];
      const otherFiles = [".pi/npm/package.json", ".venv/.env", "debug.log", "src/.env/pyvenv.cfg", "draft.txt"];
      writeFiles(repo, Object.fromEntries([...copiedFiles, ...otherFiles].map((path) => [path, "mine"])));
      const { runInWorktree, instructions, endTurn } = yield* openWorktree();
      expect(runInWorktree(LIST_FILES).split(" ")).toEqual([...copiedFiles, ...Object.keys(DEFAULT_FILES)].toSorted());
      expect(instructions).toMatch(/Copied.*\.env, .*node_modules.*\nIgnored.*missing here: \.venv\/, debug\.log/);
      runInWorktree("for f in .env CLAUDE.md node_modules/x/i.js node_modules/new; do echo theirs >> $f; done");
      expect(runShell("cat .env CLAUDE.md node_modules/x/i.js")).toBe("mineminemine");
      expect((yield* endTurn).changed).toBe(false);
      expect(listRemnants()).toEqual([]);
    }),
  );

  it.live("contain no symlink into the checkout, and links out of it keep their targets", () =>
    Effect.gen(function* () {
      const { openWorktree, root, runShell } = yield* useWorktrees();
      runShell(`mkdir node_modules ../outside; echo secret > ../outside/env; ln -s ../outside/env .env
        ln -s ../src node_modules/relative; ln -s "$PWD/src" node_modules/absolute; ln -s ../../outside node_modules/out`);
      const { worktree, runInWorktree } = yield* openWorktree();
      expect(runInWorktree("realpath .env node_modules/{relative,absolute,out}").split("\n")).toEqual([
        join(worktree.path, ".env"),
        join(worktree.path, "src"),
        join(worktree.path, "src"),
        join(root, "outside"),
      ]);
    }),
  );

  it.live("follow .worktreeinclude, which replaces the defaults and matches only ignored files", () =>
    Effect.gen(function* () {
      const { openWorktree, repo } = yield* useWorktrees({ ".gitignore": "*.log\n.env\nbuild/\ncache/\n" });
      const files = [".env", "a.log", "b.log", "build/keep/x", "build/drop", "cache/c.log", "draft.txt"];
      writeFiles(repo, Object.fromEntries(files.map((path) => [path, ""])));
      writeFiles(repo, { ".worktreeinclude": "\uFEFF*.log  \r\n\r\n# comment\r\n!b.log\r\nbuild/keep/\r\ndraft.txt" });
      expect((yield* openWorktree()).runInWorktree(LIST_FILES)).toBe(".gitignore a.log build/keep/x");
    }),
  );

  it.live("over the limit are left out by default, and are an error if .worktreeinclude matches them", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, root, listRemnants } = yield* useWorktrees();
      runShell("mkdir node_modules; truncate -s 3G node_modules/sparse; touch .env");
      if (runShell(`cp --reflink=always a.txt '${root}/clone' 2>/dev/null && echo clones || true`)) return;
      const { notes, runInWorktree, endTurn } = yield* openWorktree();
      expect(notes).toEqual([expect.stringMatching(/2 GB limit: node_modules/)]);
      expect(runInWorktree("ls -d .env node_modules 2>/dev/null || true")).toBe(".env");
      yield* endTurn;
      runShell("echo node_modules > .worktreeinclude");
      expect((yield* Effect.flip(openWorktree())).message).toMatch(/matches 3\.0 GB.*Exclude node_modules/);
      expect(listRemnants()).toEqual([]);
    }),
  );

  it.live("leave no worktree after a malformed pattern or a failed copy", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, root, listRemnants } = yield* useWorktrees();
      runShell("mkdir node_modules; touch node_modules/x; printf 'node_modules\\n[a-\\n' > .worktreeinclude");
      expect((yield* Effect.flip(openWorktree())).message).toContain('.worktreeinclude:2: The pattern "[a-"');
      expect(listRemnants()).toEqual([]);
      runShell(
        `rm .worktreeinclude; mkdir ../bin; printf '#!/bin/sh\\necho No space left on device >&2; exit 1' > ../bin/cp; chmod +x ../bin/cp`,
      );
      vi.stubEnv("PATH", `${root}/bin:${process.env.PATH}`);
      expect((yield* Effect.flip(openWorktree())).message).toContain("Copying node_modules failed: No space left");
      expect(listRemnants()).toEqual([]);
    }),
  );
});

describe("hooks", () => {
  it.live("in an ignored, relative core.hooksPath run at checkout and at commit", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, root, readFile } = yield* useWorktrees();
      runShell(`git config core.hooksPath .husky/_; mkdir -p .husky/_; cd .husky/_; echo '*' > .gitignore
        for hook in pre-commit post-checkout; do printf '#!/bin/sh\\necho %s $3 >> ${root}/ran' $hook > $hook; chmod +x $hook; done`);
      const { runInWorktree, endTurn } = yield* openWorktree();
      runInWorktree("echo work > a.txt");
      yield* endTurn;
      expect(readFile("../ran")).toBe("post-checkout 1\npre-commit\n");
    }),
  );

  it.live("in any other ignored directory run too, and an ignored context file in a subdirectory is copied", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell } = yield* useWorktrees();
      runShell(`git config core.hooksPath './tools/git hooks/'; mkdir -p 'tools/git hooks'; echo rule > src/CLAUDE.md
        printf 'tools\\nCLAUDE.md\\n' >> .git/info/exclude; cd tools/git*
        printf '#!/bin/sh\\necho Checked >> $1' > commit-msg; chmod +x commit-msg`);
      const { runInWorktree, endTurn } = yield* openWorktree();
      runInWorktree("cp src/CLAUDE.md a.txt");
      const { branch } = yield* endTurn;
      expect(runShell(`git log -1 --format=%B ${branch}; git show ${branch}:a.txt`)).toMatch(/Checked\s+rule$/);
    }),
  );

  it.live("leave no work: the setup hook runs after the copies, and its output is not committed", () =>
    Effect.gen(function* () {
      const { openWorktree, runShell, listRemnants } = yield* useWorktrees();
      runShell("echo key > .env");
      const setupHook = 'cat .env "$MING_CHECKOUT/a.txt" > generated; echo lock > a.txt; touch setup.log';
      const { runInWorktree, endTurn } = yield* openWorktree({ setupHook });
      expect(runInWorktree("cat generated")).toBe("key\na");
      expect((yield* endTurn).changed).toBe(false);
      expect(listRemnants()).toEqual([]);
    }),
  );

  it.live("fail the setup with the setup hook's output, and give a note for post-checkout", () =>
    Effect.gen(function* () {
      const { openWorktree, writeHook, listRemnants } = yield* useWorktrees();
      const error = yield* Effect.flip(openWorktree({ setupHook: "echo first; echo second >&2; exit 3" }));
      expect(error.message).toMatch(/worktreeSetupHook.*status 3:\nfirst\nsecond/);
      expect(listRemnants()).toEqual([]);
      writeHook("post-checkout", "echo broken; exit 1");
      expect((yield* openWorktree()).notes).toEqual([expect.stringMatching(/post-checkout hook failed.*broken/)]);
    }),
  );
});

it.live("a session can open before the checkout: the rules are there, also behind a symlink", () =>
  Effect.gen(function* () {
    const files = {
      "AGENTS.md": "",
      ".pi/a/rules.json": "",
      "app/AGENTS.md": "",
      "app/src/x": "",
      "docs/rules.md": "",
    };
    const { worktrees, repo, runShell } = yield* useWorktrees(files);
    const listEarlyFiles = Effect.gen(function* () {
      const { worktree, cwd } = yield* worktrees.planWorktree({ subagentId: "0000aaaa", cwd: join(repo, "app") });
      yield* worktrees.acquireWorktree(worktree, { cwd });
      return runShell(LIST_FILES, worktree.path);
    }).pipe(Effect.scoped);
    runShell("touch .pi/local.json");
    expect(yield* listEarlyFiles).toBe(".pi/a/rules.json .pi/local.json AGENTS.md app/AGENTS.md");
    runShell("ln -sf docs/rules.md AGENTS.md; git commit -qam Link");
    expect(yield* listEarlyFiles).toContain("docs/rules.md");
  }),
);

describe("submodules", () => {
  it.live("are checked out from the checkout's; one that it lacks is named, and a file written there is kept", () =>
    Effect.gen(function* () {
      const { openWorktree, addSubmodule, runShell, listRemnants } = yield* useWorktrees();
      addSubmodule();
      const first = yield* openWorktree();
      expect(first.runInWorktree("cat vendor/lib/lib.js; git status --short")).toBe("lib");
      yield* first.endTurn;
      expect(listRemnants()).toEqual([]);

      runShell("git submodule deinit -q vendor/lib");
      const second = yield* openWorktree({ id: "0000bbbb" });
      expect(second.notes).toEqual([expect.stringContaining("lacks these submodules: vendor/lib")]);
      second.runInWorktree("echo fix > vendor/lib/fix.js");
      expect(yield* second.endTurn).toMatchObject({ changed: true, offBranchPaths: ["vendor/lib"] });
      expect(second.runInWorktree("cat vendor/lib/fix.js")).toBe("fix");
    }),
  );

  it.live("can be the checkout, and the outer repository stays clean", () =>
    Effect.gen(function* () {
      const { openWorktree, addSubmodule, runShell, repo } = yield* useWorktrees();
      addSubmodule();
      const { runInWorktree, endTurn } = yield* openWorktree({ cwd: join(repo, "vendor/lib") });
      expect([runInWorktree("cat lib.js"), runShell("git status --short")]).toEqual(["lib", ""]);
      yield* endTurn;
      expect(existsSync(join(repo, "vendor/lib-worktrees"))).toBe(false);
      expect(runShell("git worktree list | wc -l; git branch --list 'subagent/*'", join(repo, "vendor/lib"))).toBe("1");
    }),
  );
});

it.live("a dirty worktree starts from the checkout as it is, and its work is only the subagent's", () =>
  Effect.gen(function* () {
    const { openWorktree, addSubmodule, runShell, listRemnants } = yield* useWorktrees();
    addSubmodule();
    runShell(`echo staged > a.txt; git add a.txt; echo mine >> a.txt; rm src/b.txt; echo new > AGENTS.md
      echo patched > vendor/lib/lib.js; git init -q nested; echo inner > nested/x; git init -q empty`);
    const readState = () =>
      runShell("git status --short; git ls-files --stage; git stash list; git -C vendor/lib status --short");
    const before = readState();
    const unchanged = yield* openWorktree({ dirty: true });
    expect(unchanged.worktree).toMatchObject({ dirty: true, leftBehind: false });
    expect(
      unchanged.runInWorktree(
        "cat a.txt AGENTS.md vendor/lib/lib.js nested/x; test ! -e src/b.txt; git status --short",
      ),
    ).toBe("staged\nmine\nnew\npatched\ninner");
    expect((yield* unchanged.endTurn).changed).toBe(false);
    expect([readState(), listRemnants()]).toEqual([before, []]);

    const { runInWorktree, endTurn } = yield* openWorktree({ id: "0000bbbb", dirty: true });
    runInWorktree("echo more >> AGENTS.md");
    const { base, branch } = yield* endTurn;
    expect(runShell(`git diff --numstat ${base} ${branch}`)).toBe("1\t0\tAGENTS.md");
  }),
);
