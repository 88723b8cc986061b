import { expect, test } from "vitest";
import { listRunHints } from "../../src/pi/console/RunHints.ts";

const FINISHED_RUN = { status: "completed", turn: 1, queuedTurns: 0, reusable: false, inMemory: false } as const;

test.each([
  ["a finished reader", {}, ""],
  ["a running subagent", { status: "running" }, "SCXBV"],
  ["a queued follow-up", { queuedTurns: 1 }, "SCXBV"],
  ["a failed subagent that can be continued", { status: "failed", reusable: true }, "SX"],
  ["an empty receipt", { receipt: { changed: [], unattributed: [] } }, ""],
  ["a changed file", { receipt: { changed: [{}], unattributed: [] } }, "VUA"],
  ["an earlier turn", { turn: 2 }, "VUA"],
  ["a worktree", { worktree: {} }, "VUAW"],
] as const)("the console's hints for %s", (_, overrides, expectedKeys) => {
  const hints = listRunHints({ ...FINISHED_RUN, ...overrides });
  expect(hints.map(([key]) => key).join("")).toBe(expectedKeys);
});
