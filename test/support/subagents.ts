// Short ways to start subagents and to look at what they leave, without a word to the parent's model.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { NOTICE_TYPE, type Notice } from "../../src/domain/Notice.ts";
import type { Run } from "../../src/domain/Run.ts";
import { isSettled } from "../../src/shared/Status.ts";
import type { Reply } from "./model.ts";
import type { Pi } from "./pi.ts";
import { waitUntil } from "./wait.ts";
import type { Fixture } from "./fixture.ts";

/** `spawn_subagent` in the foreground. */
export const delegate = (pi: Pi, prompt: string, more: object = {}) => pi.call("spawn_subagent", { prompt, ...more });

/** `spawn_subagent` in the background. Gives the id. */
export async function spawnInBackground(pi: Pi, prompt: string, more: object = {}) {
  const { isError, text, details } = await delegate(pi, prompt, { background: true, ...more });
  if (isError) throw new Error(text);
  return details.subagentId;
}

/** A reply that runs one shell command. */
export const makeBashReply = (command: string, text?: string): Reply => ({ text, calls: [["bash", { command }]] });

export const getRunsDirectory = (fixture: Fixture) => join(fixture.agentDir, "subagents");

export const listStoredIds = (fixture: Fixture) =>
  existsSync(getRunsDirectory(fixture))
    ? readdirSync(getRunsDirectory(fixture)).filter((name) => /^[0-9a-f]{8}$/.test(name))
    : [];

/** A run's record, as it is on disk. */
export const readStoredRun = (fixture: Fixture, id: string) =>
  JSON.parse(readFileSync(join(getRunsDirectory(fixture), id, "run.json"), "utf8")) as Run & { formatVersion: number };

/** Waits until the record on disk says that the run has settled. */
export const waitUntilSettled = (fixture: Fixture, id: string) =>
  waitUntil(() => isSettled(readStoredRun(fixture, id)) && readStoredRun(fixture, id));

/** The notices that have entered the parent's conversation: one list for each message. */
export const getNotices = (pi: Pi) =>
  pi
    .getEvents("message_end")
    .flatMap(({ message }) =>
      message.role === "custom" && message.customType === NOTICE_TYPE
        ? [(message.details as { notices: Notice[] }).notices]
        : [],
    );
