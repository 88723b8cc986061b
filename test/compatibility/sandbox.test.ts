import { join } from "node:path";
import { expect, test } from "vitest";
import type { Call } from "../support/harness.ts";
import { runInSubagent, runResearch, writeOutput } from "../support/policy.ts";
import { copyToLocations, LOCATIONS, runInParent, sharePiWith } from "./support.ts";

const filesystem = {
  allowRead: ["."],
  denyRead: ["./hidden", "./app/hidden"],
  allowWrite: ["."],
  denyWrite: ["./locked", "./app/locked"],
};
// No flag trusts the project: Pi does so unasked, and pi-sandbox then reads its rules.
const shared = sharePiWith("pi-sandbox", {
  project: {
    ...copyToLocations({ "open.txt": "CONTENT", "hidden/key.txt": "CONTENT", "locked/a.txt": "" }),
    // As in the package's own sandbox.json. Its socket filter needs a nested user namespace, which containers may lack.
    ".pi/sandbox.json": { filesystem, network: { allowedDomains: [], allowAllUnixSockets: true } },
  },
});

const makeFileCalls = (prefix: string): Array<Call> => [
  ["read", { path: `${prefix}open.txt` }],
  ["read", { path: `${prefix}hidden/key.txt` }],
  ["write", { path: `${prefix}new.txt`, content: "" }],
  ["write", { path: `${prefix}locked/new.txt`, content: "" }],
];
const makeShellCalls = (prefix: string): Array<Call> =>
  ["cat open.txt", "cat hidden/key.txt", "touch shell.txt && cat open.txt", "touch locked/b.txt && cat open.txt"].map(
    (command) => ["bash", { command: `cd ./${prefix} && ${command}` }],
  );
const toVerdicts = (results: ReadonlyArray<string>) => results.map((text) => /^CONTENT|^Successfully/.test(text));

test.each(LOCATIONS)("file tools in $name get the parent's verdicts", async ({ spawnOptions, prefix }) => {
  const parentVerdicts = toVerdicts(await runInParent(shared, makeFileCalls(prefix)));
  const isOpen = !prefix.startsWith("..");
  expect(parentVerdicts).toEqual([isOpen, false, isOpen, false]);
  const { results } = await runInSubagent(shared, { role: "implement", ...spawnOptions }, makeFileCalls(""));
  expect(toVerdicts(results), results.join("\n")).toEqual(parentVerdicts);
});

test.each(LOCATIONS.slice(0, -1))("the shell in $name gets the parent's verdicts", async ({ spawnOptions, prefix }) => {
  const parentResults = await runInParent(shared, makeShellCalls(prefix));
  const isExternal = prefix.startsWith("..");
  expect(toVerdicts(parentResults), parentResults.join("\n")).toEqual([true, isExternal, !isExternal, false]);
  const { results } = await runInSubagent(shared, { role: "implement", ...spawnOptions }, makeShellCalls(""));
  expect(toVerdicts(results), results.join("\n")).toEqual(toVerdicts(parentResults));
});

test("a write in a worktree lands there, and its shell cannot read a copy of a hidden file", async () => {
  const { result, results } = await runInSubagent(shared, { role: "implement", isolation: "worktree" }, [
    ["write", { path: "isolated.txt", content: "" }],
    ["bash", { command: "cat hidden/key.txt" }],
  ]);
  expect(shared.fixture.exists(join(result.details.worktree!.path, "isolated.txt"))).toBe(true);
  expect(shared.fixture.exists("isolated.txt")).toBe(false);
  expect(results[1]).toMatch(/cannot run in this worktree.*hidden\/key\.txt/s);
});

test("research saves its findings, and a findingsPath is the sandbox's to judge", async () => {
  const saved = await runResearch(shared, {}, [writeOutput("Findings.")]);
  expect(shared.fixture.read(saved.result.details.findingsPath!)).toBe("Findings.");
  await runResearch(shared, { findingsPath: "../findings.md" }, [writeOutput("Findings.")]);
  expect(shared.fixture.exists("../findings.md")).toBe(false);
});
