import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import * as Effect from "effect/Effect";
import { expect, onTestFinished, test, vi } from "vitest";
import { Refused } from "../../src/domain/Errors.ts";
import { GitFailed } from "../../src/domain/git/GitFailed.ts";
import { getLogPath, layer, MAX_LOG_BYTES } from "../../src/platform/FileLogger.ts";
import { makeHome } from "../support/directories.ts";
import { ROOT } from "../support/fixture.ts";

const setUp = () => {
  const { agentDir } = makeHome().runtimePaths;
  const logPath = getLogPath(agentDir);
  return {
    agentDir,
    logPath,
    runLogged: (effect: Effect.Effect<unknown>) => Effect.runSync(Effect.provide(effect, layer(agentDir))),
    readLines: () => readFileSync(logPath, "utf8").trimEnd().split("\n"),
  };
};

test("the file is created with mode 0600 by the first warning or ignored failure", () => {
  const { logPath, runLogged, readLines } = setUp();
  runLogged(Effect.all([Effect.logInfo("routine"), Effect.ignoreCause(Effect.void, { log: true })]));
  expect(existsSync(logPath)).toBe(false);

  runLogged(Effect.annotateLogs(Effect.logWarning("two\nlines"), { subagentId: "0000aaaa" }));
  runLogged(Effect.ignore(new GitFailed({ problem: "fatal: bad config" }), { log: true, message: "Not removed." }));
  expect(statSync(logPath).mode & 0o777).toBe(0o600);
  expect(readLines()).toEqual([
    expect.stringMatching(/^\d{4}-\S+Z WARN pid=\d+ two lines \| subagentId=0000aaaa$/),
    expect.stringMatching(/ INFO pid=\d+ Not removed\. \| GitFailed: fatal: bad config$/),
  ]);
});

test("prompts, reports and keys are not written", () => {
  const { runLogged, readLines } = setUp();
  vi.stubEnv("SCRIPTED_API_KEY", "PRIVATE-from-environment");
  onTestFinished(() => void vi.unstubAllEnvs());
  const failures: Array<Effect.Effect<unknown, unknown>> = [
    Effect.fail("PRIVATE prompt"),
    Effect.fail({ report: "PRIVATE" }),
    Effect.die(new Error("PRIVATE prompt\n    at PRIVATE:1:1")),
    new Refused({ problem: "PRIVATE prompt", fix: "" }),
    Effect.try((): unknown => JSON.parse("PRIVATE")),
    new GitFailed({ problem: "hook failed\nPRIVATE commit message" }),
    new GitFailed({ problem: "https://user:PRIVATE@example.com?api_key=PRIVATE, Bearer PRIVATE-token" }),
    new GitFailed({ problem: "sk-PRIVATE-0123456789 and PRIVATE-from-environment" }),
  ];
  for (const failure of failures) runLogged(Effect.ignoreCause(failure, { log: true }));
  runLogged(Effect.annotateLogs(Effect.logWarning("Failed.", { prompt: "PRIVATE" }), { run: { report: "PRIVATE" } }));
  expect(readLines()).toHaveLength(failures.length + 1);
  expect(readLines().join("\n")).not.toContain("PRIVATE");
  expect(readLines()[4]).toContain("caused by SyntaxError");
});

test("the log is rotated at its size limit, and one previous file is kept", () => {
  const { agentDir, logPath, runLogged, readLines } = setUp();
  for (const message of ["first", "second"]) {
    writeFileSync(logPath, "x".repeat(MAX_LOG_BYTES));
    runLogged(Effect.logWarning(message));
  }
  expect(readdirSync(agentDir)).toEqual(["ming.log", "ming.log.1"]);
  expect(readLines()).toEqual([expect.stringContaining("second")]);
});

test("a log that cannot be written causes no failure", () => {
  const { logPath } = setUp();
  writeFileSync(logPath, "");
  expect(() => Effect.runSync(Effect.provide(Effect.logWarning("x"), layer(join(logPath, "agent"))))).not.toThrow();
});

test("concurrent processes write complete lines, and nothing to stdout or stderr", async () => {
  const { agentDir, readLines } = setUp();
  const script = `
    import * as Effect from "effect/Effect";
    import { layer } from "./src/platform/FileLogger.ts";
    const entry = Effect.all([Effect.logInfo("routine"), Effect.logWarning("x".repeat(500))]);
    Effect.runSync(Effect.provide(Effect.replicateEffect(entry, 200), layer(process.argv[1])));`;
  const runWriter = () =>
    promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, agentDir], { cwd: ROOT });
  for (const output of await Promise.all([runWriter(), runWriter()]))
    expect(output).toEqual({ stdout: "", stderr: "" });
  expect(readLines().filter((line) => /^\S+ WARN pid=\d+ x{500}$/.test(line))).toHaveLength(400);
});
