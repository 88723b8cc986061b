import { join } from "node:path";
import { expect, test } from "vitest";
import { type Call, ROOT } from "../support/harness.ts";
import { runInSubagent } from "../support/policy.ts";
import { copyToLocations, LOCATIONS, runInParent, sharePiWith } from "./support.ts";

const defineServer = (name: string) => ({
  command: process.execPath,
  args: [join(ROOT, "test/support/mcpServer.mjs"), name],
});

const shared = sharePiWith("pi-mcp-adapter", {
  args: ["--approve"],
  agent: {
    "mcp-adapter.json": { mcpServers: { notes: defineServer("notes"), billing: defineServer("billing") } },
    "agents/caller.md": "---\ntools: mcp\n---\nCall.",
  },
  project: {
    ...copyToLocations({ "open.txt": "" }),
    // The project's rules: one server is disabled, and one tool needs an approval that the user refuses.
    ".pi/mcp-adapter.json": { mcpServers: { billing: { disabled: true } }, settings: { approveTools: ["*drop"] } },
  },
});

const CALLS: Array<Call> = [
  ["mcp", { server: "notes", tool: "notes_look" }],
  ["mcp", { server: "notes", tool: "notes_drop" }],
  ["mcp", { server: "billing", tool: "billing_look" }],
];
const toVerdicts = (results: ReadonlyArray<string>) => results.map((text) => text.includes("seen by"));

test.each(LOCATIONS)("a subagent in $name gets the parent's verdicts", async ({ spawnOptions }) => {
  const parentResults = await runInParent(shared, CALLS);
  expect(toVerdicts(parentResults), parentResults.join("\n")).toEqual([true, false, false]);
  for (const role of ["caller", "implement"]) {
    const { results } = await runInSubagent(shared, { role, ...spawnOptions }, CALLS);
    expect(toVerdicts(results), results.join("\n")).toEqual(toVerdicts(parentResults));
  }
});
