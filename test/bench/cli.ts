// The `ming` command, compared with an empty Node process and `pi -p`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Exit, runMing, runCommand, runPi } from "../support/run.ts";
import { getRunsDirectory, listStoredIds } from "../support/subagents.ts";
import {
  measureInterleaved,
  type Measurement,
  withFixture,
  measureMedian,
  makeSpawnCalls,
  measureToolCalls,
  measureDuration,
} from "./measure.ts";
import { startPi } from "../support/pi.ts";
import { type Fixture, writeFiles } from "../support/fixture.ts";
import { extensionFiles } from "./roles.ts";

const measureCommand = (start: () => Promise<Exit>) =>
  measureDuration(async () => {
    const { code, stderr } = await start();
    if (code !== 0) throw new Error(stderr);
  });

const compareWithPi = (fixture: Fixture, roundCount: number) =>
  measureInterleaved(
    roundCount,
    () => measureCommand(() => runPi(fixture, ["-p", "Do it."])),
    () => measureCommand(() => runMing(fixture, ["run", "Do it."])),
  );

/** One worker discovers the extensions, and a second runs the subagent. */
const measureWithExtensions = (): Promise<Measurement[]> =>
  withFixture({ agent: extensionFiles }, async (fixture) => {
    const [piMs, mingMs] = await compareWithPi(fixture, 5);
    return [
      { name: "pi -p, with extensions", value: piMs },
      { name: "ming run, with extensions", value: mingMs },
    ];
  });

export const runBenchmark = async (): Promise<Measurement[]> => [
  ...(await measureCommands()),
  ...(await measureWithExtensions()),
];

const measureCommands = (): Promise<Measurement[]> =>
  withFixture({}, async (fixture) => {
    const makeSampler =
      (...args: string[]) =>
      () =>
        measureCommand(() => runMing(fixture, args));
    const measureMing = (roundCount: number, ...args: string[]) => measureMedian(roundCount, makeSampler(...args));
    const measureEmptyNode = () => measureCommand(() => runCommand(fixture, process.execPath, ["-e", ""]));
    const [nodeMs, helpMs, listMs] = await measureInterleaved(
      15,
      measureEmptyNode,
      makeSampler("--help"),
      makeSampler("list"),
    );
    const measurements: Measurement[] = [
      { name: "an empty Node process", value: nodeMs },
      { name: "ming --help", value: helpMs, target: [3 * nodeMs, "3 × Node"] },
      { name: "ming list", value: listMs, target: [3 * nodeMs, "3 × Node"] },
    ];

    const [piMs, mingMs] = await compareWithPi(fixture, 9);
    const [id] = listStoredIds(fixture);
    fixture.write({
      "batch.json": Array.from({ length: 6 }, (_, index) => ({
        id: `t${index}`,
        task: "Do it.",
        paths: [`src/${index}`],
      })),
      "chain.json": Array.from({ length: 3 }, () => ({ agent: "explore", task: "After {previous}" })),
    });
    measurements.push(
      { name: "pi -p", value: piMs },
      { name: "ming run", value: mingMs },
      { name: "ming batch, six tasks", value: await measureMing(3, "batch", "batch.json") },
      { name: "ming chain, three steps", value: await measureMing(3, "chain", "chain.json") },
      { name: "ming roles", value: await measureMing(3, "roles") },
      { name: "ming show", value: await measureMing(5, "show", id!) },
      { name: "ming watch, an ended run", value: await measureMing(5, "watch", id!) },
    );

    const runsDirectory = getRunsDirectory(fixture);
    const record = readFileSync(join(runsDirectory, id!, "run.json"));
    for (let index = listStoredIds(fixture).length; index < 2000; index++) {
      writeFiles(runsDirectory, { [`${index.toString(16).padStart(8, "0")}/run.json`]: record });
    }
    measurements.push({
      name: "ming list, 2000 runs",
      value: await measureMing(5, "list"),
      target: [listMs + 500, "500 ms more"],
    });
    const pi = await startPi(fixture);
    return [
      ...measurements,
      {
        name: "spawn_subagent, 2000 runs stored",
        value: await measureMedian(9, () => measureToolCalls(pi, fixture, makeSpawnCalls(1))),
      },
    ];
  });
