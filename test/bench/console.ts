// The console in the real Pi, in tmux at 160 by 50: how fast a long transcript opens, and what a frame costs.
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startPi } from "../support/pi.ts";
import { type Screen, makeSpawnCall, startTmux } from "../support/tmux.ts";
import { waitUntil } from "../support/wait.ts";
import { makeFixture, type Fixture } from "../support/fixture.ts";
import type { Frame } from "./frames.ts";
import type { Measurement } from "./measure.ts";

const MESSAGE_COUNT = 5000;
const FRAME_COUNT = 300;
const MARKER = "THE-LAST-WORD";
const PROSE = "The **session** is checked in `src/auth/session.ts`, which *every* route calls first. ".repeat(4);

const readFrames = (fixture: Fixture) =>
  readFileSync(fixture.env.BENCH_FRAMES!, "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line) as Frame);

/** Runs a subagent, and repeats its tool call and result until its transcript is long. */
async function storeLongRun(fixture: Fixture) {
  fixture.model.on("Brief of long", { text: PROSE, calls: [["read", { path: "code.ts" }, "the_call"]] }, MARKER);
  const pi = await startPi(fixture);
  const { runDir } = (await pi.call(...makeSpawnCall("long"))).details;
  await pi.quit();
  const file = join(
    runDir,
    readdirSync(runDir).find((name) => name.endsWith(".jsonl"))!,
  );
  const lines = readFileSync(file, "utf8").split("\n");
  const callAndResult = lines.filter((line) => line.includes("the_call")).join("\n");
  const copies = Array.from({ length: MESSAGE_COUNT / 2 }, (_, index) =>
    callAndResult.replaceAll("the_call", `call_${index}`),
  );
  appendFileSync(file, [...copies, lines.find((line) => line.includes(MARKER)), ""].join("\n"));
}

/** From Enter in the list to the frame with the last message, the first time that the console shows a transcript. */
async function measureOpen(fixture: Fixture, screen: Screen) {
  await screen.submit("/subagents");
  await screen.waitForText("[CURRENT]");
  await screen.press("Tab");
  await screen.waitForText("› long");
  await screen.press("Enter");
  const { sinceKeyMs } = await waitUntil(() => readFrames(fixture).find(({ hasMarker }) => hasMarker));
  await screen.press("Escape");
  await screen.waitForText("[ALL]");
  await screen.press("Escape");
  await screen.waitForAbsence("[ALL]");
  return sinceKeyMs;
}

/** The 95th percentile of Pi's whole frame, with six cards running and one subagent's transcript open. */
async function measureRedraw(fixture: Fixture, screen: Screen) {
  fixture.model.on("Brief of stream", { text: `${PROSE}\n\n`.repeat(60), chunks: 1500, gapMs: 20, hang: true });
  await screen.callTools(...Array.from({ length: 6 }, (_, index) => makeSpawnCall(`stream ${index}`)));
  await fixture.model.waitForRequest("Brief of stream", 6);
  await screen.press("M-a");
  await screen.waitForText("1/6", "every route");
  writeFileSync(fixture.env.BENCH_FRAMES!, "");
  const drawnFrames = await waitUntil(() => readFrames(fixture).length >= FRAME_COUNT && readFrames(fixture));
  return drawnFrames.map(({ ms }) => ms).sort((a, b) => a - b)[Math.floor(drawnFrames.length * 0.95)]!;
}

export async function runBenchmark(): Promise<Measurement[]> {
  const fixture = await makeFixture({
    project: { "code.ts": "export const answer = () => 42; // a line\n".repeat(40) },
  });
  try {
    await storeLongRun(fixture);
    Object.assign(fixture.env, { BENCH_FRAMES: join(fixture.root, "frames"), BENCH_MARK: MARKER });
    const screen = await startTmux(fixture, {
      columns: 160,
      rows: 50,
      args: ["-e", join(import.meta.dirname, "frames.ts")],
    });
    return [
      {
        name: "opening a 5,000-message transcript",
        value: await measureOpen(fixture, screen),
        target: [200, "200 ms"],
      },
      {
        name: "a redraw while six stream, 95th percentile",
        value: await measureRedraw(fixture, screen),
        target: [16, "16 ms"],
      },
    ];
  } finally {
    fixture.close();
  }
}
