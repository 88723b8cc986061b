import { chmodSync, existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import * as NodeServices from "@effect/platform-node/NodeServices";
import { expect, it, vi } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as FileSystem from "effect/FileSystem";
import * as PlatformError from "effect/PlatformError";
import * as Result from "effect/Result";
import * as TestClock from "effect/testing/TestClock";
import { layer as gitLayer } from "../../layers/Git.ts";
import { Git } from "../../services/Git.ts";
import { renameFile, renameFileSync } from "../../src/platform/AtomicFile.ts";
import { runGitProcess } from "../../src/platform/GitProcess.ts";
import { formatGitCommands } from "../../src/domain/format/Worktree.ts";
import { makeTemporaryDirectory } from "../support/app.ts";
import { writeFiles } from "../support/fixture.ts";

it.effect.each([
  ["win32", "EPERM", 3, "Success", 4],
  ["win32", "EBUSY", 99, "Failure", 9],
  ["win32", "ENOENT", 3, "Failure", 1],
  ["linux", "EPERM", 3, "Failure", 1],
] as const)("on %s, a rename that fails with %s %i times ends in %s", ([platform, code, failureCount, ...expected]) =>
  Effect.gen(function* () {
    let attemptCount = 0;
    const error = PlatformError.systemError({
      _tag: "Unknown",
      module: "FileSystem",
      method: "rename",
      cause: { code },
    });
    const rename = () => Effect.suspend(() => (++attemptCount > failureCount ? Effect.void : Effect.fail(error)));
    const fiber = yield* Effect.forkChild(
      Effect.provide(renameFile("a", "b", platform), FileSystem.layerNoop({ rename })),
    );
    yield* TestClock.adjust("3 seconds");
    expect([(yield* Fiber.await(fiber))._tag, attemptCount]).toEqual(expected);
  }),
);

it.each([
  ["win32", "EPERM", 3],
  ["win32", "ENOENT", 1],
  ["linux", "EPERM", 1],
] as const)("on %s, a synchronous rename that fails twice with %s makes %i attempts", (platform, code, expected) => {
  let attemptCount = 0;
  const rename = () => {
    if (++attemptCount <= 2) throw Object.assign(new Error(code), { code });
  };
  const result = Result.try(() => renameFileSync("a", "b", { platform, rename }));
  expect([Result.isSuccess(result), attemptCount]).toEqual([expected === 3, expected]);
});

// A relative PATH entry makes POSIX search the working directory first, as Windows always does.
it.live("a git in the working directory is not run", () =>
  Effect.gen(function* () {
    const directory = yield* makeTemporaryDirectory;
    writeFiles(directory, { git: "#!/bin/sh\necho > was-run\n" });
    chmodSync(join(directory, "git"), 0o755);
    vi.stubEnv("PATH", `.${delimiter}${process.env.PATH}`);
    yield* Effect.addFinalizer(() => Effect.sync(() => vi.unstubAllEnvs()));
    yield* runGitProcess(directory, ["--version"]);
    yield* Git.use((git) => git.runQuery(directory, ["--version"]));
    expect(existsSync(join(directory, "was-run"))).toBe(false);
  }).pipe(Effect.provide(gitLayer), Effect.provide(NodeServices.layer)),
);

it("the Git commands printed on Windows need neither && nor a POSIX shell's quotes", () => {
  const paths = { repo: String.raw`C:\My Code\app`, path: String.raw`C:\it's $5` };
  const worktree = { ...paths, branch: "ming/a", base: "0", leftBehind: false, changed: true };
  expect(formatGitCommands(worktree, "win32").at(-1)?.split("\n")).toEqual([
    `Discard with: git -C "C:/My Code/app" worktree remove --force 'C:/it''s $5'`,
    `and then: git -C "C:/My Code/app" branch -D ming/a`,
  ]);
});
