// 1,000 delegations in one Pi, compared with a Pi that reads a file as often. It waits for the idle reclaim twice, so it takes
// about five minutes.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { IDLE_TIMEOUT_MS } from "../../src/domain/config/Limits.ts";
import type { Call } from "../support/model.ts";
import { type Measurement, withPi, makeSpawnCalls, measureToolCalls } from "./measure.ts";

const runSoak = (tenCalls: Call[]) =>
  withPi(
    { args: ["-e", join(import.meta.dirname, "probe.ts")], subagents: { excludeExtensions: ["probe"] } },
    async (pi, fixture) => {
      const sampleAfter = async (count: number) => {
        for (let callCount = 0; callCount < count; callCount += 10) await measureToolCalls(pi, fixture, tenCalls);
        await sleep(IDLE_TIMEOUT_MS + 2000);
        await pi.prompt("/probe");
        return {
          ...(JSON.parse(pi.notifications().at(-1)!) as { heap: number; listeners: number; handles: number }),
          files: readdirSync(`/proc/${pi.pid}/fd`).length,
          processes: fixture.processes().length - 1,
        };
      };
      return { early: await sampleAfter(100), late: await sampleAfter(900) };
    },
  );

export async function runBenchmark(): Promise<Measurement[]> {
  const reads = Array<Call>(10).fill(["read", { path: "README.md" }]);
  const [delegating, control] = await Promise.all([runSoak(makeSpawnCalls(10)), runSoak(reads)]);
  const getHeapGrowth = ({ early, late }: typeof delegating) => 100 * (late.heap / early.heap - 1);
  const compareWithEarlySample = (name: string, key: keyof typeof delegating.early): Measurement => ({
    name,
    value: delegating.late[key],
    unit: "",
    target: [delegating.early[key], "after 100"],
  });
  return [
    { name: "live heap after 100", value: delegating.early.heap, unit: "MB" },
    { name: "  growth by 1,000", value: getHeapGrowth(delegating), unit: "%", target: [10, "a tenth"] },
    { name: "  the same for Pi's read tool", value: getHeapGrowth(control), unit: "%" },
    compareWithEarlySample("open files", "files"),
    compareWithEarlySample("listeners on process", "listeners"),
    compareWithEarlySample("timers and handles", "handles"),
    { name: "processes left", value: delegating.late.processes, unit: "", target: [0, "none"] },
  ];
}
