// The ignore guard and receipts, in a repository of 100,000 files.
import { execFileSync } from "node:child_process";
import type { Call } from "../support/model.ts";
import {
  measureInterleaved,
  type Measurement,
  withPi,
  makeSpawnCalls,
  measureToolCalls,
  measureDuration,
} from "./measure.ts";

const files = Object.fromEntries(
  Array.from({ length: 100_000 }, (_, index) => [
    `pkg${index % 100}/mod${index % 37}/file${index}.ts`,
    `export const value${index} = ${index};\n${index % 2500 === 0 ? "// needle\n" : ""}`,
  ]),
);

export const runBenchmark = (): Promise<Measurement[]> =>
  withPi({ project: { ...files, ".gitignore": "*.log\n.env\nbuild/\n" } }, async (pi, fixture) => {
    fixture.write({ ".env": "needle\n", "build/out.js": "needle\n" });
    const makeDelegationSampler = (role: string, call: Call) => () => {
      fixture.model.on("Task", { calls: [call] }, "Done.");
      return measureToolCalls(pi, fixture, makeSpawnCalls(1, { role }));
    };
    /** How long one tool call takes inside a subagent. `explore` is guarded, and `plan` is not. */
    const makeToolCallSampler = (role: string, call: Call) => async () => {
      await makeDelegationSampler(role, call)();
      const [callRequest, resultRequest] = fixture.model.getRequests("Task").slice(-2);
      if (!resultRequest!.results[0]!.includes(".ts") && call[0] === "grep") throw new Error(resultRequest!.results[0]);
      return resultRequest!.at - callRequest!.answeredAt!;
    };
    const read: Call = ["read", { path: "pkg1/mod1/file1.ts" }];
    const grep: Call = ["grep", { pattern: "needle" }];
    // An unguarded grep would also search 100,000 loose objects, which a clone does not have.
    fixture.git("repack", "-adq");
    // Git rereads files that are as new as its index, and the kernel is still writing them out.
    execFileSync("sync");
    fixture.git("status");
    const [plainGrep, guardedGrep] = await measureInterleaved(
      15,
      makeToolCallSampler("plan", grep),
      makeToolCallSampler("explore", grep),
    );
    const [plainRead, guardedRead] = await measureInterleaved(
      15,
      makeToolCallSampler("plan", read),
      makeToolCallSampler("explore", read),
    );
    const [withReceipt, withoutReceipt, gitStatusMs] = await measureInterleaved(
      9,
      makeDelegationSampler("review", ["bash", { command: "echo $RANDOM >> README.md" }]),
      makeDelegationSampler("plan", read),
      () => measureDuration(() => fixture.git("status", "--porcelain")),
    );
    return [
      { name: "guard: added to a read", value: guardedRead - plainRead, target: [15, "15 ms"] },
      { name: "grep, unguarded", value: plainGrep },
      { name: "guard: added to a grep", value: guardedGrep - plainGrep, target: [plainGrep / 5, "20%"] },
      { name: "git status", value: gitStatusMs },
      { name: "a receipt", value: withReceipt - withoutReceipt, target: [3 * gitStatusMs, "3 × git status"] },
    ];
  });
