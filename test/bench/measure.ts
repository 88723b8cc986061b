// Shared by the benchmarks. The scripted model responds immediately, so every duration is overhead.
import { setTimeout as sleep } from "node:timers/promises";
import type { Call, Reply } from "../support/model.ts";
import { type Pi, type PiOptions, startPi } from "../support/pi.ts";
import { makeFixture, type Fixture, type FixtureOptions } from "../support/fixture.ts";

export interface Measurement {
  name: string;
  value: number;
  /** Default `ms`. */
  unit?: string;
  /** The upper bound, and its description. */
  target?: [number, string];
  /** The longest event loop delay of the user's Pi. */
  delayMs?: number;
}

/** Streams the arguments for about as long as a real model takes. */
export const SLOW_TOOL_CALL: Reply = { writing: 2000 };

export const getMedian = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

/**
 * The median of each sampler. They are interleaved, so that drift in machine load affects all equally, with a pause
 * after each sample so that its background work does not affect the next.
 */
export async function measureInterleaved<const M extends Array<() => Promise<number>>>(
  roundCount: number,
  ...samplers: M
) {
  const values = samplers.map((): number[] => []);
  for (let round = 0; round < roundCount; round++) {
    for (const [index, sample] of samplers.entries()) {
      values[index]!.push(await sample());
      await sleep(100);
    }
  }
  return values.map(getMedian) as { [K in keyof M]: number };
}

export const measureMedian = async (roundCount: number, sample: () => Promise<number>) =>
  (await measureInterleaved(roundCount, sample))[0];

export async function measureDuration(operation: () => unknown) {
  const start = performance.now();
  await operation();
  return performance.now() - start;
}

export async function withFixture<T>(options: FixtureOptions, use: (fixture: Fixture) => Promise<T>) {
  const fixture = await makeFixture(options);
  try {
    return await use(fixture);
  } finally {
    fixture.close();
  }
}

export const withPi = <T>(options: FixtureOptions & PiOptions, use: (pi: Pi, fixture: Fixture) => Promise<T>) =>
  withFixture(options, async (fixture) => use(await startPi(fixture, options), fixture));

/** From the end of the parent's tool calls to its next request. A call that fails ends the benchmark. */
export async function runToolCalls(pi: Pi, fixture: Fixture, calls: Call[], reply?: Reply) {
  const firstRequestIndex = fixture.model.requests.length;
  const results = await pi.calls(calls, reply);
  const failed = results.find(({ isError }) => isError);
  if (failed) throw new Error(failed.text);
  const [callRequest, resultRequest] = fixture.model.requests
    .slice(firstRequestIndex)
    .filter(({ prompts }) => prompts.at(-1)?.startsWith("Go ahead"));
  return { ms: resultRequest!.at - callRequest!.answeredAt!, results };
}

export const measureToolCalls = async (...args: Parameters<typeof runToolCalls>) => (await runToolCalls(...args)).ms;

export const makeSpawnCalls = (count: number, extraArguments: object = {}) =>
  Array.from({ length: count }, (_, index): Call => [
    "spawn_subagent",
    { prompt: `Task ${index}.`, ...extraArguments },
  ]);
