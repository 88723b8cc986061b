import { describe, expect, test } from "vitest";
import type { Call } from "../support/harness.ts";
import { runInSubagent, runResearch, writeOutput } from "../support/policy.ts";
import { copyToLocations, LOCATIONS, runInParent, sharePiWith } from "./support.ts";

const FILES = { "open.txt": "CONTENT", "key.secret": "CONTENT", "private/key.txt": "CONTENT" };
const PATH_RULES = { "*": "allow", "*.secret": "deny", "private/*": "deny", "app/private/*": "deny" };

const makeCalls = (prefix: string): Array<Call> => [
  ...Object.keys(FILES).flatMap((name): Array<Call> => [
    ["read", { path: prefix + name }],
    ["bash", { command: `cat ./${prefix}${name}` }],
  ]),
  ["bash", { command: "printf CONTENT" }],
];
const toVerdicts = (results: ReadonlyArray<string>) => results.map((text) => text.trim() === "CONTENT");

describe.each(["allow", "deny"])("with external_directory: %s", (externalDirectory) => {
  const permission = {
    "*": "allow",
    path: PATH_RULES,
    bash: { "*": "allow", "printf *": "deny" },
    external_directory: externalDirectory,
  };
  const shared = sharePiWith("@gotgenes/pi-permission-system", {
    args: ["--approve"],
    project: { ...copyToLocations(FILES), ".pi/extensions/pi-permission-system/config.json": { permission } },
  });

  test.each(LOCATIONS)("a subagent in $name gets the parent's verdicts", async ({ spawnOptions, prefix }) => {
    const parentVerdicts = toVerdicts(await runInParent(shared, makeCalls(prefix)));
    const isExternal = prefix.startsWith("..");
    const isOpen = !isExternal || externalDirectory === "allow";
    expect(parentVerdicts).toEqual([isOpen, isOpen, false, false, isExternal && isOpen, isExternal && isOpen, false]);
    // A command must also be allowed as it is written, where `./private/key.txt` names the project's file.
    const expectedVerdicts = parentVerdicts.with(5, false);
    for (const role of ["review", "implement"]) {
      const { results } = await runInSubagent(shared, { role, ...spawnOptions }, makeCalls(""));
      expect(toVerdicts(results), results.join("\n")).toEqual(expectedVerdicts);
    }
  });

  test("research saves its findings, and a findingsPath is the gate's to judge", async () => {
    const saved = await runResearch(shared, {}, [writeOutput("Findings.")]);
    expect(saved.result.details.status).toBe("completed");
    await runResearch(shared, { findingsPath: "../findings.md" }, [writeOutput("Findings.")]);
    expect(shared.fixture.exists("../findings.md")).toBe(externalDirectory === "allow");
  });
});
