// `ming cancel`, `ming send` and `ming wait` in the stress test, on the subagents of a running Pi.
import assert from "node:assert/strict";
import type { RunResult } from "../../src/domain/Run.ts";
import { isSettled } from "../../src/shared/Status.ts";
import type { Fixture } from "../support/fixture.ts";
import { runMing } from "../support/run.ts";

export async function cancelWithCli(fixture: Fixture, targetIds: string[]) {
  for (const { code, stdout, stderr } of await Promise.all(
    targetIds.map((id) => runMing(fixture, ["cancel", id, "--json"])),
  )) {
    assert.equal(code, 0, `ming cancel failed: ${stderr}`);
    assert(isSettled(JSON.parse(stdout) as RunResult), `ming cancel returned before the end: ${stdout}`);
  }
}

/** Steers the last of `subagentIds`, then calls `resumeReplies` and waits for all. Returns whether it was steered. */
export async function steerWithCli(fixture: Fixture, subagentIds: string[], resumeReplies: () => void) {
  const subagentId = subagentIds.at(-1)!;
  const message = `Note for ${subagentId}.`;
  const waiting = runMing(fixture, ["wait", ...subagentIds, "--json"]);
  const sent = await runMing(fixture, ["send", subagentId, message]);
  resumeReplies();
  assert(sent.code === 0 || sent.stderr.includes("no running turn"), `ming send failed: ${sent.stderr}`);
  const { code, stdout } = await waiting;
  const results = JSON.parse(stdout) as RunResult[];
  assert(results.every(isSettled), `ming wait returned before the end: ${stdout}`);
  assert.equal(code, Number(results.some(({ status }) => status !== "completed")));
  const wasSteered = sent.code === 0 && results.at(-1)!.status === "completed";
  if (wasSteered) assert(fixture.model.getRequests(message).length > 0, `${subagentId} never got its message`);
  return wasSteered;
}
