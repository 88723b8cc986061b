// Helpers of the packaging tests. They use the npm registry, through the user's own npm configuration and cache.
import { execFile } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { type Fixture, type PiOptions, runCommand, startPi, useFixture } from "../support/harness.ts";

export const PI_PACKAGE = "@earendil-works/pi-coding-agent";

const NPM_NETWORK_VARIABLE =
  /^(npm_config_(registry|cache|userconfig|cafile)|(https?|no)_proxy|node_extra_ca_certs|ssl_cert_file)$/i;

/** Lets npm reach its registry from a fixture, whose home directory is empty. Omits the checkout's node_modules/.bin. */
export const makeNpmEnvironment = (fixture: Fixture) => ({
  npm_config_cache: join(homedir(), ".npm"),
  npm_config_userconfig: join(homedir(), ".npmrc"),
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => NPM_NETWORK_VARIABLE.test(name))),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_update_notifier: "false",
  PATH: filterPath(fixture, (directory) => !directory.endsWith(join("node_modules", ".bin"))),
});

export const filterPath = (fixture: Fixture, predicate: (directory: string) => boolean) =>
  fixture.env.PATH!.split(delimiter).filter(predicate).join(delimiter);

export async function runNpm(fixture: Fixture, cwd: string, ...args: string[]) {
  mkdirSync(cwd, { recursive: true });
  const env = { ...fixture.env, ...makeNpmEnvironment(fixture) };
  return (await promisify(execFile)("npm", args, { cwd, env })).stdout;
}

export const hasPackage = (directory: string, name: string) => existsSync(join(directory, "node_modules", name));

/** A fixture whose Pi has only `packages` installed. Its model reports the content of a file. */
export async function useDelegationFixture(packages: string[] = []) {
  const fixture = await useFixture({ packages, project: { "fact.txt": "The answer is 42." } });
  fixture.model.on(
    "Read the fact",
    { calls: [["read", { path: "fact.txt" }]] },
    ({ results }) => `It says: ${results[0]}`,
  );
  return fixture;
}

export async function expectPiDelegates(fixture: Fixture, options?: PiOptions) {
  const pi = await startPi(fixture, options);
  for (const role of ["explore", "implement"]) {
    const result = await pi.call("spawn_subagent", { prompt: "Read the fact", role });
    expect(result.text).toContain("It says: The answer is 42.");
    expect(result.details.status).toBe("completed");
  }
  expect(pi.getEvents("extension_error")).toEqual([]);
  return pi;
}

export async function expectMingDelegates(fixture: Fixture, mingPath: string, env = {}) {
  const exit = await runCommand(fixture, mingPath, ["run", "Read the fact"], { env });
  expect(exit, exit.stderr).toMatchObject({ code: 0, stdout: "It says: The answer is 42.\n" });
}
