import { describe, expect, test } from "vitest";
import { formatFooter, computeTaskTime, formatTaskTime } from "../../src/shared/Activity.ts";
import type { LiveRun } from "../../src/domain/Run.ts";

const makeRun = (fields: Partial<LiveRun>) =>
  ({ queuedTurns: 0, reusable: true, inMemory: true, ...fields }) as LiveRun;

describe("the footer", () => {
  test("counts running turns, waiting turns and idle subagents", () => {
    const runs = [
      makeRun({ status: "running", queuedTurns: 2 }),
      makeRun({ status: "running" }),
      makeRun({ status: "queued" }),
    ];
    expect(formatFooter([...runs, makeRun({ status: "failed" })])).toBe("subagent 2 run · 3 queued · 1 idle");
  });

  test("leaves out what is zero, and is hidden when everything is", () => {
    expect(formatFooter([makeRun({ status: "completed" })])).toBe("subagent 1 idle");
    const closedRuns = [
      makeRun({ status: "completed", inMemory: false }),
      makeRun({ status: "completed", reusable: false }),
    ];
    expect(formatFooter(closedRuns)).toBeUndefined();
  });
});

describe("a task's time", () => {
  const makeSpans = (...pairs: number[][]) => pairs.map(([startedAt, endedAt]) => ({ startedAt: startedAt!, endedAt }));

  test("counts parallel work once", () => {
    const time = computeTaskTime(0, 72_000, makeSpans([1000, 31_000], [2000, 20_000], [3000, 4000], [40_000, 58_000]));
    expect(formatTaskTime(time)).toBe("Task took 1m12s · subagents ran 48s, peak 3 in parallel");
  });

  test("takes only the part of background work that falls within the task", () => {
    expect(computeTaskTime(100, 200, makeSpans([0, 50], [0, 120], [190]))).toEqual({
      totalMs: 100,
      subagentMs: 30,
      peak: 1,
    });
  });

  test("does not count a chain's steps as parallel, and does count an instant turn", () => {
    expect(computeTaskTime(0, 30, makeSpans([10, 20], [0, 10])).peak).toBe(1);
    expect(computeTaskTime(0, 30, makeSpans([10, 10])).peak).toBe(1);
    expect(computeTaskTime(0, 30, []).peak).toBe(0);
  });
});
