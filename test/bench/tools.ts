// Each tool in a warm Pi, compared with one `pi` process for each subagent.
import { join } from "node:path";
import type { Call } from "../support/model.ts";
import {
  measureInterleaved,
  type Measurement,
  withPi,
  getMedian,
  measureMedian,
  makeSpawnCalls,
  measureToolCalls,
  runToolCalls,
  SLOW_TOOL_CALL,
} from "./measure.ts";

const sixTasks = Array.from({ length: 6 }, (_, index) => ({
  id: `t${index}`,
  task: "Do it.",
  paths: [`src/${index}`],
}));
const makeSteps = (count: number) =>
  Array.from({ length: count }, () => ({ agent: "explore", task: "After {previous}" }));

export async function runBenchmark(): Promise<Measurement[]> {
  const baseline = await withPi({ packages: [join(import.meta.dirname, "baseline.ts")] }, async (pi, fixture) => ({
    one: await measureMedian(5, () => measureToolCalls(pi, fixture, makeSpawnCalls(1))),
    six: await measureMedian(3, () => measureToolCalls(pi, fixture, makeSpawnCalls(6))),
  }));

  return withPi({}, async (pi, fixture) => {
    const measureCalls = (...calls: Call[]) => measureMedian(9, () => measureToolCalls(pi, fixture, calls));
    const startSubagent = async (call: Call) => {
      const { ms, results } = await runToolCalls(pi, fixture, [call]);
      return { ms, subagentId: results[0]!.details.subagentId };
    };
    fixture.model.on("Hang.", { text: "So far", hang: true });
    let hangingCount = 0;
    const cancelDurations: number[] = [];
    const measureStartAndCancel = (call: Call) =>
      measureMedian(9, async () => {
        const { ms, subagentId } = await startSubagent(call);
        await fixture.model.waitForRequest("Hang.", ++hangingCount);
        const { ms: cancel } = await runToolCalls(pi, fixture, [
          ["subagent_cancel", { subagentId }],
          ["subagent_wait", { subagentIds: [subagentId] }],
        ]);
        cancelDurations.push(cancel);
        await pi.call("subagent_output", { subagentId });
        return ms;
      });

    const firstSpawnMs = await measureToolCalls(pi, fixture, makeSpawnCalls(1), SLOW_TOOL_CALL);
    const { subagentId } = await startSubagent(makeSpawnCalls(1)[0]!);
    const [one, followUp] = await measureInterleaved(
      21,
      () => measureToolCalls(pi, fixture, makeSpawnCalls(1)),
      () => measureToolCalls(pi, fixture, [["subagent_followup", { subagentId, task: "More." }]]),
    );
    const measurements: Measurement[] = [
      { name: "baseline: one subagent", value: baseline.one },
      { name: "baseline: six at once", value: baseline.six },
      { name: "spawn_subagent, the first", value: firstSpawnMs },
      { name: "spawn_subagent", value: one },
      { name: "spawn_subagent, six at once", value: await measureCalls(...makeSpawnCalls(6)) },
      { name: "subagent_followup", value: followUp, target: [one, "a new subagent"] },
      { name: "subagent_output", value: await measureCalls(["subagent_output", { subagentId }]) },
      { name: "repo_search", value: await measureCalls(["repo_search", { task: "Find it." }]) },
      {
        name: "multi_task, six implementation tasks",
        value: await measureCalls(["multi_task", { action: "run", tasks: sixTasks, maxConcurrency: 6 }]),
        target: [baseline.six / 5, "baseline / 5"],
      },
      { name: "subagent, eight in parallel", value: await measureCalls(["subagent", { tasks: makeSteps(8) }]) },
      { name: "subagent, chain of 3", value: await measureCalls(["subagent", { chain: makeSteps(3) }]) },
      { name: "subagent, chain of 30", value: await measureCalls(["subagent", { chain: makeSteps(30) }]) },
      {
        name: "spawn_subagent in a worktree",
        value: await measureCalls(...makeSpawnCalls(1, { role: "implement", isolation: "worktree" })),
      },
      {
        name: "background start",
        value: await measureStartAndCancel(["spawn_subagent", { prompt: "Hang.", background: true }]),
        target: [baseline.one / 10, "baseline / 10"],
      },
      { name: "research start", value: await measureStartAndCancel(["research", { task: "Hang." }]) },
    ];
    return [
      ...measurements,
      { name: "subagent_cancel, until settled", value: getMedian(cancelDurations), target: [100, "100 ms"] },
    ];
  });
}
