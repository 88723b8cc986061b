// Undo and apply in the stress test, by the tool or by a second process.
import assert from "node:assert/strict";
import type { RestoreAction } from "../../src/domain/changes/ChangeResults.ts";
import type { Run } from "../../src/domain/Run.ts";
import type { Fixture } from "../support/fixture.ts";
import type { Pi } from "../support/pi.ts";
import { runMing } from "../support/run.ts";
import { type Counters, incrementCounter } from "./counters.ts";
import type { Random } from "./workload.ts";

interface RestoreOptions {
  pi: Pi;
  random: Random;
  counters: Counters;
}

/** Reverses the changes of one of `runs` and restores them, and checks its file after each action. */
export async function checkUndoAndApply(fixture: Fixture, runs: Run[], { pi, random, counters }: RestoreOptions) {
  // Both choices are made in every step, so that the random sequence does not depend on timing.
  const usesCli = [random.nextInt(2) === 0, random.nextInt(2) === 0];
  const run = runs.find(({ turn, receipt }) => turn === 1 && receipt?.changed.length === 1);
  if (!run) return;
  const { subagentId, receipt, worktree } = run;
  const { path } = receipt!.changed[0]!;
  const actions: RestoreAction[] = worktree ? ["apply", "undo"] : ["undo", "apply"];
  for (const [index, action] of actions.entries()) {
    if (usesCli[index]) {
      const { code, stdout, stderr } = await runMing(fixture, [action, subagentId]);
      assert.equal(code, 0, `ming ${action} ${subagentId} failed: ${stdout}${stderr}`);
    } else {
      const { isError, text } = await pi.call("subagent_changes", { subagentId, action });
      assert(!isError, `the ${action} of ${subagentId} failed: ${text}`);
    }
    const content = fixture.exists(path) ? fixture.read(path) : undefined;
    assert.equal(content, action === "apply" ? /\d+/.exec(path)![0] : undefined, `${path} after the ${action}`);
    incrementCounter(counters, `changes: ${action}`);
  }
}
