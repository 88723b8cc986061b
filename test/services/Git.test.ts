import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as TestClock from "effect/testing/TestClock";
import { vi } from "vitest";
import { Git } from "../../services/Git.ts";
import { readProcFile } from "../support/fixture.ts";
import { gitLayer, useRepository } from "../support/repository.ts";
import { waitUntil } from "../support/wait.ts";

const setUp = Effect.gen(function* () {
  const repository = useRepository({ "a.txt": "a\n", "b c.txt": "b\n", ".gitignore": "*.log\n" });
  return { ...repository, git: yield* Git };
}).pipe(Effect.provide(gitLayer));

it.live("passes bytes through stdin and stdout unchanged", () =>
  Effect.gen(function* () {
    const { git, repo } = yield* setUp;
    const input = Buffer.alloc(3_000_000, Buffer.from([0, 0xe9, 0xff, 10]));
    const objectId = yield* git.runCommand(repo, ["hash-object", "-w", "--stdin"], { input });
    expect(input.equals(yield* git.runBinaryCommand(repo, ["cat-file", "blob", objectId.trim()]))).toBe(true);
  }),
);

it.live("ignores inherited location variables, and applies those in `env`", () =>
  Effect.gen(function* () {
    const { git, repo, root } = yield* setUp;
    vi.stubEnv("GIT_DIR", root);
    vi.stubEnv("GIT_INDEX_FILE", join(root, "inherited-index"));
    expect(yield* git.runQuery(repo, ["ls-files", "a.txt"])).toBe("a.txt");
    expect(yield* git.runCommand(repo, ["ls-files", "a.txt"])).toBe("a.txt\n");
    yield* git.runCommand(repo, ["read-tree", "HEAD"], { env: { GIT_INDEX_FILE: join(root, "private-index") } });
    expect(existsSync(join(root, "private-index"))).toBe(true);
  }),
);

it.live("fails on a non-zero exit, also a silent one or one with unread input, unless the code is accepted", () =>
  Effect.gen(function* () {
    const { git, repo } = yield* setUp;
    const args = ["rev-parse", "--verify", "--quiet", "missing"];
    expect(yield* Effect.flip(git.runQuery(repo, args))).toMatchObject({ _tag: "GitFailed" });
    const input = Buffer.alloc(3_000_000);
    expect(yield* Effect.flip(git.runCommand(repo, args, { input }))).toMatchObject({ exitCode: 1 });
    expect(yield* git.runCommand(repo, args, { acceptedExitCodes: [1] })).toBe("");
    expect(yield* git.resolveCommit(repo, "missing")).toBeUndefined();
    expect((yield* Effect.flip(git.runCommand(join(repo, "missing"), args))).problem).toContain("could not be started");
  }),
);

it.live("parses each kind of status entry", () =>
  Effect.gen(function* () {
    const { git, repo, runShell } = yield* setUp;
    runShell(`git switch -qc other; echo 1 > a.txt; git commit -qam One; git switch -q main
      echo 2 > a.txt; git commit -qam Two; git merge other || true
      echo x > 'b c.txt'; mkdir new; touch staged new/file debug.log; git add staged`);
    expect(yield* git.getStatus(repo, { includeIgnored: true, untrackedFiles: "all" })).toMatchObject({
      headCommit: runShell("git rev-parse HEAD"),
      entries: [
        { _tag: "Changed", path: "b c.txt", hasStagedChange: false, hasUnstagedChange: true },
        { _tag: "Changed", path: "staged", hasStagedChange: true, headEntry: { mode: "000000" } },
        { _tag: "Unmerged", path: "a.txt", headEntry: { objectId: runShell("git rev-parse HEAD:a.txt") } },
        { _tag: "Untracked", path: "new/file" },
        { _tag: "Ignored", path: "debug.log" },
      ],
    });
  }),
);

it.effect("`timeout` terminates a hook that ignores SIGTERM, in an uninterruptible region too", () =>
  Effect.gen(function* () {
    const { git, repo, readFile, writeHook } = yield* setUp;
    writeHook("pre-commit", "trap '' TERM; echo $$ > pid; exec sleep 999");
    const command = git.runCommand(repo, ["hook", "run", "pre-commit"], { timeout: "5 seconds" });
    const fiber = yield* Effect.forkChild(Effect.uninterruptible(Effect.flip(command)));
    const pid = yield* Effect.promise(() => waitUntil(() => existsSync(join(repo, "pid")) && Number(readFile("pid"))));
    yield* TestClock.adjust("5 seconds");
    expect((yield* Fiber.join(fiber)).problem).toContain("timed out after 5 seconds");
    expect(readProcFile(pid, "cmdline")).toBe("");
  }),
);

it.live("does not wait for a hook's background job, and lets one with redirected output finish", () =>
  Effect.gen(function* () {
    const { git, repo, runShell, writeHook } = yield* setUp;
    writeHook("post-commit", "sleep 999 &");
    yield* git.runCommand(repo, ["hook", "run", "post-commit"]);

    writeHook(
      "post-commit",
      "(until [ -e start ] || [ ! -e .git ]; do sleep 0.05; done; touch done) >/dev/null 2>&1 &",
    );
    yield* git.runCommand(repo, ["hook", "run", "post-commit"]);
    runShell("touch start");
    yield* Effect.promise(() => waitUntil(() => existsSync(join(repo, "done"))));
  }),
);
