import { expect, test } from "vitest";
import { makeCallReply, makeWriteCall } from "../support/batches.ts";
import { runMing, usePi } from "../support/harness.ts";
import { makeBashReply, delegate, waitUntilSettled, listStoredIds } from "../support/subagents.ts";

test("prune removes a merged worktree, and keeps a live one, unmerged work, ignored files and findings", async () => {
  const { pi, model, fixture } = await usePi({ project: { ".gitignore": "*.log\n" } });
  const spawnWithFile = async (file: string) => {
    model.on(`[${file}]`, makeBashReply(`touch ${file}`), "Done.");
    const { details } = await delegate(pi, `[${file}]`, { role: "implement", isolation: "worktree" });
    return { id: details.subagentId, ...details.worktree! };
  };
  const [merged, unmerged, ignored] = [
    await spawnWithFile("a.txt"),
    await spawnWithFile("b.txt"),
    await spawnWithFile("c.log"),
  ];
  model.on(
    "[question]",
    ({ prompts }) => makeCallReply(makeWriteCall(/^- (.+) \(required\)/m.exec(prompts[0]!)![1]!)),
    "Done.",
  );
  const research = await waitUntilSettled(
    fixture,
    (await pi.call("research", { task: "[question]" })).details.subagentId,
  );
  let output = "";
  const prune = async (...options: string[]) => {
    const { code, stdout } = await runMing(fixture, ["prune", "--older-than", "0", ...options]);
    expect(code).toBe(0);
    output = stdout;
    return [merged, unmerged, ignored].map(({ path }) => fixture.exists(path));
  };

  expect(await prune()).toEqual([true, true, true]);
  expect(output).toContain(`Kept ${merged.id}: Subagent ${merged.id} is still running or can take a follow-up`);
  await pi.quit();
  fixture.git("merge", merged.branch);
  expect(await prune("--dry-run")).toEqual([true, true, true]);
  expect(await prune()).toEqual([false, true, true]);
  expect(output).toMatch(new RegExp(`Kept ${unmerged.id}: Its worktree .* not merged or applied: b.txt`));
  expect(fixture.git("branch", "--list", merged.branch)).toBe("");
  expect(listStoredIds(fixture).sort()).toEqual([unmerged.id, ignored.id].sort());
  expect(fixture.read(research.findingsPath!)).toBe("written\n");
});
