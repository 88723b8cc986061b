// Starts Pi beside one published package, and makes the same calls in the parent and in a subagent.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll } from "vitest";
import {
  type Call,
  type FixtureOptions,
  type Pi,
  type PiFixture,
  type PiOptions,
  ROOT,
  sharePi,
} from "../support/harness.ts";
import { INSTALL_DIRECTORY } from "./install.ts";

/** `prefix` turns a subagent's relative path into the parent's equivalent. */
export const LOCATIONS = [
  { name: "the project", spawnOptions: {}, prefix: "" },
  { name: "a subdirectory", spawnOptions: { cwd: "app" }, prefix: "app/" },
  { name: "another directory", spawnOptions: { cwd: "../other" }, prefix: "../other/" },
  { name: "a worktree", spawnOptions: { isolation: "worktree" }, prefix: "" },
];

/** The same files in each location. */
export const copyToLocations = (files: Record<string, string>) =>
  Object.fromEntries(
    LOCATIONS.flatMap(({ prefix }) => Object.entries(files).map(([name, content]) => [prefix + name, content])),
  );

async function dismissDialogs(pi: Pi) {
  for (;;) (await pi.dialog()).answer(null);
}

/** Git ignores the project's `.pi`, and the user dismisses every dialog. */
export function sharePiWith(packageName: string, options: FixtureOptions & PiOptions) {
  const shared = sharePi({
    ...options,
    packages: [ROOT, join(INSTALL_DIRECTORY, "node_modules", packageName)],
    project: { ".gitignore": ".pi/\n", ...options.project },
    env: { NODE_OPTIONS: `--import=${pathToFileURL(join(import.meta.dirname, "loopbackOnly.mjs")).href}` },
  });
  // The loop ends with an error when Pi exits.
  beforeAll(() => void dismissDialogs(shared.pi).catch(() => {}));
  return shared;
}

/** Each call is in a message of its own. Returns the texts of the results. */
export async function runInParent({ pi }: PiFixture, calls: ReadonlyArray<Call>) {
  const results = [];
  for (const [tool, args] of calls) results.push((await pi.call(tool, args)).text);
  return results;
}
