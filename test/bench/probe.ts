// A Pi extension that measures Pi from inside. `/probe` collects garbage, and reports the live heap, listeners and handles.
// With `BENCH_DELAYS`, it appends each event loop delay of 10 ms or more to that file.
import { appendFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

const MIN_RECORDED_DELAY_MS = 10;

function recordDelays(file: string) {
  let lastTickTime = performance.now();
  setInterval(() => {
    const delayMs = performance.now() - lastTickTime;
    if (delayMs >= MIN_RECORDED_DELAY_MS) appendFileSync(file, `${delayMs}\n`);
    lastTickTime = performance.now();
  }, 2).unref();
}

export default function registerProbe(pi: ExtensionAPI) {
  const { BENCH_DELAYS, PI_SUBAGENT_CHILD } = process.env;
  if (BENCH_DELAYS && !PI_SUBAGENT_CHILD) pi.on("session_start", () => recordDelays(BENCH_DELAYS));
  pi.registerCommand("probe", {
    handler: (_, ctx) => {
      setFlagsFromString("--expose-gc");
      (runInNewContext("gc") as (options: object) => void)({ type: "major", execution: "sync", flavor: "last-resort" });
      const listeners = process.eventNames().reduce((sum, name) => sum + process.listenerCount(name), 0);
      const heap = process.memoryUsage().heapUsed / 2 ** 20;
      ctx.ui.notify(JSON.stringify({ heap, listeners, handles: process.getActiveResourcesInfo().length }));
      return Promise.resolve();
    },
  });
}
