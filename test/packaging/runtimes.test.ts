// The built package on an unsupported Node, on an unsupported Pi, and in a Pi compiled with Bun.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type Fixture, MING_CLI, type PiOptions, ROOT, runCommand, runMing, startPi } from "../support/harness.ts";
import { expectMingDelegates, expectPiDelegates, PI_PACKAGE, runNpm, useDelegationFixture } from "./support.ts";

/** Installed by `scripts/with-tools.mjs --other-runtimes`. */
const RUNTIMES_PREFIX = join(ROOT, ".tools/other-runtimes");
const OLD_NODE = join(RUNTIMES_PREFIX, "bin/node");
const BUN = join(RUNTIMES_PREFIX, "bin/bun");

/** `startPi` runs `node SCRIPT ARGS`. This runs `executable` in place of its first `skippedCount` words. */
const replaceExecutable = (executable: string, skippedCount: number): PiOptions => ({
  through: ["sh", "-c", `shift ${skippedCount}; exec "$0" "$@"`, executable],
});

/** Returns the entry script. The installation is cached between test runs. */
async function installPi(fixture: Fixture, version: string) {
  const prefix = join(tmpdir(), `pi-ming-subagents-test-pi-${version}`);
  const piDirectory = join(prefix, "node_modules", PI_PACKAGE);
  // npm writes this file last, so an interrupted install is repeated.
  if (!existsSync(join(prefix, "node_modules/.package-lock.json")))
    await runNpm(fixture, prefix, "install", "--prefix", prefix, "--ignore-scripts", `${PI_PACKAGE}@${version}`);
  return join(piDirectory, JSON.parse(readFileSync(join(piDirectory, "package.json"), "utf8")).bin.pi);
}

/** Follows the `build:binary` script of Pi's package. Returns the executable. */
function compilePi(fixture: Fixture) {
  const piDirectory = join(ROOT, "node_modules", PI_PACKAGE);
  const outputDirectory = join(fixture.root, "compiled");
  const executable = join(outputDirectory, "pi");
  const flags = ["--no-compile-autoload-bunfig", "--no-compile-autoload-dotenv", "--compile-autoload-package-json"];
  const entry = join(piDirectory, "dist/bun/cli.js");
  execFileSync(BUN, ["build", "--compile", ...flags, entry, "--outfile", executable], { cwd: fixture.root });
  // The executable embeds conda-forge's Bun, which loads its shared libraries from ../lib.
  symlinkSync(join(RUNTIMES_PREFIX, "lib"), join(fixture.root, "lib"));
  cpSync(join(piDirectory, "package.json"), join(outputDirectory, "package.json"));
  cpSync(join(piDirectory, "dist/modes/interactive/theme"), join(outputDirectory, "theme"), { recursive: true });
  return executable;
}

async function expectOneWarning(fixture: Fixture, options: PiOptions, message: string) {
  const pi = await startPi(fixture, options);
  await pi.prompt("Hello.");
  expect(pi.notifications()).toEqual([expect.stringContaining(message)]);
  expect(pi.getEvents("extension_error")).toEqual([]);
  expect(fixture.model.requests[0]!.tools).not.toContain("spawn_subagent");
}

test("on Node 22, Pi starts with one warning, and `ming` exits with the same message", async () => {
  const fixture = await useDelegationFixture([ROOT]);
  const message = "Install Node 26 or later";
  await expectOneWarning(fixture, replaceExecutable(OLD_NODE, 1), message);
  const exit = await runCommand(fixture, OLD_NODE, [MING_CLI, "run", "Read the fact"]);
  expect(exit).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test("Pi 1.9.1 starts with one warning, and `ming` exits with the same message", async () => {
  const fixture = await useDelegationFixture([ROOT]);
  const cli = await installPi(fixture, "1.9.1");
  const message = "needs Pi 1.12 or later, and this is Pi 1.9.1";
  await expectOneWarning(fixture, { cli }, message);
  const exit = await runMing(fixture, ["run", "Read the fact"], { env: { MING_PI: cli } });
  expect(exit).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
  expect(fixture.model.requests).toHaveLength(1);
});

test("a Pi compiled with Bun delegates, and runs the workers of `ming`", async () => {
  const fixture = await useDelegationFixture([ROOT]);
  const executable = compilePi(fixture);
  const pi = await expectPiDelegates(fixture, replaceExecutable(executable, 2));
  const search = await pi.call("repo_search", { task: "Read the fact" });
  const followUp = await pi.call("subagent_followup", { subagentId: search.details.subagentId, task: "Thanks" });
  expect(followUp.details).toMatchObject({ status: "completed", turn: 2 });
  expect((await pi.stats()).cost).toBeCloseTo(fixture.model.billed.cost, 8);
  await expectMingDelegates(fixture, MING_CLI, { MING_PI: executable });
  await pi.quit();
  await expect.poll(() => fixture.processes(), { timeout: 20_000 }).toEqual([]);
});
