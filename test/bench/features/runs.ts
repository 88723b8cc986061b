// Many stored runs, through the tool, the console and `ming`; and many role files.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../../support/fixture.ts";
import type { Call } from "../../support/model.ts";
import { getRunsDirectory } from "../../support/subagents.ts";
import { makeLatch } from "../../support/wait.ts";
import { makeSpawnCalls, type Measurement } from "../measure.ts";
import { formatNumber, getSourcePath, withSession } from "./session.ts";

const measureRuns = (runCount: number) =>
  withSession({}, async (session) => {
    const { fixture, measure, measureCall, measureMing } = session;
    const label = `${formatNumber(runCount)} runs`;
    const pi = await session.startPi();
    const writes = Array.from({ length: 20 }, (_, index): Call => [
      "write",
      { path: getSourcePath(index), content: "" },
    ]);
    fixture.model.on("Write.", { calls: writes }, "Done.");
    const { details } = await pi.call("spawn_subagent", { role: "implement", prompt: "Write." });
    await pi.call("subagent_cancel", { subagentId: details.subagentId });
    const record = readFileSync(join(details.runDir, "run.json"));
    for (let index = 1; index < runCount; index++) {
      writeFiles(getRunsDirectory(fixture), { [`${index.toString(16).padStart(8, "0")}/run.json`]: record });
    }

    await measureCall(`${label}: subagent_output without an id`, pi, ["subagent_output", {}]);
    const latch = makeLatch();
    fixture.model.on("Wait.", { after: latch, text: "Done." });
    const { subagentId } = (await pi.call("spawn_subagent", { prompt: "Wait.", background: true })).details;
    await fixture.model.waitForRequest("Wait.");
    await measureMing(`${label}: ming list`, "list");
    await measureMing(`${label}: ming show`, "show", subagentId);
    await measureMing(`${label}: ming send`, "send", subagentId, "Be brief.");
    latch.open();
    await measureMing(`${label}: ming wait`, "wait", subagentId);
    await measureMing(`${label}: ming diff, by a prefix`, "diff", details.subagentId.slice(0, 7));
    await pi.quit();

    const screen = await session.startScreen();
    await measure(`${label}: console, list`, () => screen.submit("/subagents").then(() => screen.waitForText("› ")));
  });

const measureRoles = (roleCount: number) => {
  const makeRoleFile = (index: number): [string, string] => [
    `agents/role-${index}.md`,
    `---\ndescription: Handles topic ${index}\ntools: Read, Grep, Bash(git diff:*)\nmodel: scripted/cheap\n---\n${"Work with care. ".repeat(200)}\n`,
  ];
  const agent = Object.fromEntries(Array.from({ length: roleCount }, (_, index) => makeRoleFile(index)));
  return withSession({ agent }, async ({ startPi, measure, measureCall, measureMing }) => {
    const label = `${formatNumber(roleCount)} role files`;
    const pi = await measure(`${label}: Pi's start-up`, () => startPi());
    const [call] = makeSpawnCalls(1, { role: "role-1" });
    await measureCall(`${label}: the first delegation`, pi, call!);
    await measureCall(`${label}: a later one`, pi, call!);
    await measureMing(`${label}: ming roles`, "roles");
  });
};

export const runBenchmark = async (): Promise<Measurement[]> => [
  ...(await measureRuns(500)),
  ...(await measureRuns(5000)),
  ...(await measureRoles(100)),
  ...(await measureRoles(1000)),
];
