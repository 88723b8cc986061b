// A Pi whose event loop delay is recorded, and the inputs that the parts of `features` share.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Fixture, FixtureOptions } from "../../support/fixture.ts";
import type { Call } from "../../support/model.ts";
import { type Pi, startPi } from "../../support/pi.ts";
import { runMing } from "../../support/run.ts";
import { type Screen, startTmux } from "../../support/tmux.ts";
import { makeSpawnCalls, measureDuration, type Measurement, runToolCalls, withFixture } from "../measure.ts";

const PROBE_ARGS = ["-e", join(import.meta.dirname, "../probe.ts")];

export const formatNumber = (count: number) => count.toLocaleString("en");

export const getSourcePath = (index: number) => `packages/pkg${index % 20}/src/mod${index % 23}/file${index}.ts`;

export const makeSourceText = (seed: number, lineCount: number) =>
  Array.from({ length: lineCount }, (_, line) => `export const value${line} = compute(${seed}, ${line});\n`).join("");

export const makeSourceFiles = (fileCount: number, lineCount: number) =>
  Object.fromEntries(
    Array.from({ length: fileCount }, (_, index) => [getSourcePath(index), makeSourceText(index, lineCount)]),
  );

function makeSession(fixture: Fixture) {
  const delayFile = (fixture.env.BENCH_DELAYS = join(fixture.root, "delays"));
  const measurements: Measurement[] = [];

  /** Records the duration of `operation`, and the longest event loop delay during it. */
  async function measure<T>(name: string, operation: () => Promise<T>) {
    writeFileSync(delayFile, "");
    const startTime = performance.now();
    const result = await operation();
    const value = performance.now() - startTime;
    await sleep(50);
    measurements.push({ name, value, delayMs: Math.max(...readFileSync(delayFile, "utf8").split("\n").map(Number)) });
    return result;
  }

  return {
    fixture,
    measurements,
    measure,
    measureCall: async (name: string, pi: Pi, call: Call) =>
      (await measure(name, () => runToolCalls(pi, fixture, [call]))).results[0]!,
    measureMing: async (name: string, ...args: string[]) => {
      const value = await measureDuration(async () => {
        const { code, stderr } = await runMing(fixture, args);
        if (code !== 0) throw new Error(`ming ${args[0]} exited with ${code}: ${stderr}`);
      });
      measurements.push({ name, value });
    },
    startPi: (...args: string[]) => startPi(fixture, { args: [...PROBE_ARGS, ...args] }),
    /** After one delegation, so that the runtime is loaded and a worker is running. */
    async startWarmPi(...args: string[]) {
      const pi = await this.startPi(...args);
      await runToolCalls(pi, fixture, makeSpawnCalls(1));
      return pi;
    },
    /** Continues the latest conversation in the terminal UI. */
    startScreen: (): Promise<Screen> =>
      startTmux(fixture, { columns: 160, rows: 50, args: [...PROBE_ARGS, "--continue"] }),
  };
}

export type Session = ReturnType<typeof makeSession>;

export const withSession = (options: FixtureOptions, use: (session: Session) => Promise<void>) =>
  withFixture({ ...options, subagents: { excludeExtensions: ["probe"], ...options.subagents } }, async (fixture) => {
    const session = makeSession(fixture);
    await use(session);
    return session.measurements;
  });
