// The usual size, and ten times that.
import {
  type Measurement,
  withPi,
  measureMedian,
  makeSpawnCalls,
  measureToolCalls,
  runToolCalls,
  SLOW_TOOL_CALL,
} from "./measure.ts";

const makeText = (count: number) =>
  "A line of findings, with a path in it: src/file.ts:12.\n".repeat((count * 1e6) / 55);

export async function runBenchmark(): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for (const sizeMb of [1, 10]) {
    await withPi({}, async (pi, fixture) => {
      await measureToolCalls(pi, fixture, makeSpawnCalls(1), SLOW_TOOL_CALL);
      fixture.model.on("Write a lot.", { text: makeText(sizeMb), chunks: 200 * sizeMb });
      let sourceId = "";
      const reportMs = await measureMedian(3, async () => {
        const { ms, results } = await runToolCalls(pi, fixture, makeSpawnCalls(1, { prompt: "Write a lot." }));
        sourceId = results[0]!.details.subagentId;
        return ms;
      });
      fixture.model.on("Go on.", "Done.");
      const resumeMs = await measureMedian(3, () =>
        measureToolCalls(pi, fixture, makeSpawnCalls(1, { prompt: "Go on.", resumeFrom: sourceId })),
      );
      measurements.push(
        { name: `a ${sizeMb} MB report`, value: reportMs },
        { name: `resuming a ${sizeMb} MB transcript`, value: resumeMs },
      );
    });
  }
  for (const [count, slots] of [
    [6, 6],
    [60, 6],
    [64, 64],
  ] as const) {
    await withPi({ subagents: { slots } }, async (pi, fixture) => {
      await measureToolCalls(pi, fixture, makeSpawnCalls(1), SLOW_TOOL_CALL);
      measurements.push({
        name: `${count} subagents, ${slots} slots`,
        value: await measureMedian(3, () => measureToolCalls(pi, fixture, makeSpawnCalls(count))),
      });
    });
  }
  return measurements;
}
