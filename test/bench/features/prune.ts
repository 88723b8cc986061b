// `ming prune` of many runs, a tenth of which have a merged worktree.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../../support/fixture.ts";
import { makeBashReply } from "../../support/harness.ts";
import { getRunsDirectory, listStoredIds } from "../../support/subagents.ts";
import type { Measurement } from "../measure.ts";
import { formatNumber, withSession } from "./session.ts";

const measurePrune = async (runCount: number) => {
  const [measurement] = await withSession({}, async (session) => {
    const { fixture } = session;
    const pi = await session.startPi();
    fixture.model.on("Write.", makeBashReply("touch work.txt"), "Done.");
    const isolatedCall = { role: "implement", prompt: "Write.", isolation: "worktree" };
    const { details: isolatedRun } = await pi.call("spawn_subagent", isolatedCall);
    const { details: plainRun } = await pi.call("spawn_subagent", { prompt: "Read." });
    await pi.quit();
    const { path, branch } = isolatedRun.worktree!;
    fixture.git("merge", "-q", branch);

    for (let index = 2; index < runCount; index++) {
      const id = index.toString(16).padStart(8, "0");
      const { subagentId, runDir } = index % 10 === 0 ? isolatedRun : plainRun;
      const replaceId = (text: string) => text.replaceAll(subagentId, id);
      const record = replaceId(readFileSync(join(runDir, "run.json"), "utf8"));
      writeFiles(getRunsDirectory(fixture), { [`${id}/run.json`]: record });
      if (index % 10 !== 0) continue;
      fixture.git("commit", "-q", "--allow-empty", "-m", id);
      fixture.git("worktree", "add", "-q", "-b", replaceId(branch), replaceId(path));
    }

    await session.measureMing(`${formatNumber(runCount)} runs: ming prune`, "prune", "--older-than", "0");
    const remnants = [...listStoredIds(fixture), fixture.git("branch", "--list", "subagent/*")].join(" ").trim();
    if (remnants !== "") throw new Error(`ming prune kept ${remnants.slice(0, 200)}`);
  });
  return measurement!;
};

export async function runBenchmark(): Promise<Measurement[]> {
  const [small, large] = [await measurePrune(500), await measurePrune(5000)];
  return [small, { ...large, target: [15 * small.value, "15 × a tenth of the runs"] }];
}
