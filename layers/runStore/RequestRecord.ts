// Stores `request.json`, and reconstructs it for a run of format version 1, which has none.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import type { RunFiles, RunStore } from "../../services/RunStore.ts";
import type { Claim } from "../../src/domain/Claim.ts";
import { BadFile } from "../../src/domain/Errors.ts";
import type { Run } from "../../src/domain/Run.ts";
import type { Purpose } from "../../src/domain/SpawnRequest.ts";
import { StoredRequest } from "../../src/domain/StoredRequest.ts";
import { readTranscript } from "../../src/platform/TranscriptReader.ts";
import { getMessageText } from "../../src/shared/Messages.ts";
import { truncateLine } from "../../src/shared/Text.ts";
import type { RunFileStore } from "./RunFileStore.ts";

/** The headings under which format version 1 listed a task's paths in its first message. */
const CLAIM_HEADINGS = {
  write:
    "You may change only these paths, through the shell too. Others are editing the rest of this checkout, so leave their changes alone:",
  read: "Search within these paths:",
} as const;

const decodeStoredRequest = Schema.decodeUnknownEffect(Schema.fromJsonString(StoredRequest));

const decodeRequestRecord = (file: string, text: string): Effect.Effect<StoredRequest, BadFile> =>
  Effect.mapError(
    decodeStoredRequest(text),
    ({ message }) =>
      new BadFile({
        file,
        problem: `This stored request is damaged: ${truncateLine(message, 200)}.`,
        fix: "Start a new subagent with resumeFrom.",
      }),
  );

/** Empty if `transcriptFile` cannot be read. */
const readEntries = (transcriptFile: string): Effect.Effect<ReadonlyArray<SessionEntry>> =>
  Effect.orElseSucceed(
    Effect.try(() => readTranscript(transcriptFile).entries),
    () => [],
  );

/** The first message of `run` itself. The messages of a transcript that it was resumed from are older. */
const findFirstPrompt = (entries: ReadonlyArray<SessionEntry>, { createdAt }: Run): string | undefined => {
  for (const entry of entries) {
    if (entry.type === "message" && entry.message.role === "user" && entry.message.timestamp >= createdAt) {
      return getMessageText(entry.message);
    }
  }
  return undefined;
};

const listDeclaredTools = (entries: ReadonlyArray<SessionEntry>): Array<string> => {
  const toolNames = new Set<string>();
  for (const entry of entries) {
    if (entry.type !== "message" || entry.message.role !== "system") continue;
    for (const { name } of entry.message.toolsRemoved ?? []) toolNames.delete(name);
    for (const { name } of entry.message.toolsAdded ?? []) toolNames.add(name);
  }
  return [...toolNames];
};

const parseClaim = ({ batchId, description, role }: Run, prompt: string): Claim | undefined => {
  if (batchId === undefined) return undefined;
  const access = role === "explore" ? "read" : "write";
  const section = prompt.split("\n\n").findLast((paragraph) => paragraph.startsWith(`${CLAIM_HEADINGS[access]}\n- `));
  const paths = section?.split("\n- ").slice(1);
  return paths && { holder: `task "${description}" of batch ${batchId}`, access, paths };
};

/** The record does not say whether an `explore` run came from `repo_search`, so it gets that narrower purpose. */
const inferPurpose = ({ subagentId, findingsPath, role }: Run): Purpose | undefined => {
  if (findingsPath?.endsWith(join("research", `${subagentId}.md`))) return { _tag: "Research" };
  if (findingsPath !== undefined) return { _tag: "Research", findingsPath };
  return role === "explore" ? { _tag: "Search" } : undefined;
};

/** Undefined if `run` never started: its prompt is then stored nowhere. */
const reconstructRequest = (run: Run, entries: ReadonlyArray<SessionEntry>): StoredRequest | undefined => {
  const prompt = findFirstPrompt(entries, run);
  if (prompt === undefined) return undefined;
  return {
    request: { prompt, description: run.description, role: run.role, purpose: inferPurpose(run) },
    piSessionId: randomUUID(),
    tools: listDeclaredTools(entries),
    claim: parseClaim(run, prompt),
  };
};

export const makeRequestStore = (
  fileStore: RunFileStore,
  getRunFiles: (subagentId: string) => RunFiles,
): Pick<RunStore["Service"], "saveRequest" | "readRequest" | "hasStarted"> => {
  const getRequestFile = (subagentId: string): string => join(getRunFiles(subagentId).dir, "request.json");
  const readRunEntries = ({ subagentId }: Run): Effect.Effect<ReadonlyArray<SessionEntry>> =>
    readEntries(getRunFiles(subagentId).transcript);

  return {
    saveRequest: (subagentId, storedRequest) =>
      fileStore
        .writeFile(getRequestFile(subagentId), `${JSON.stringify(storedRequest)}\n`)
        .pipe(Effect.ignore({ log: "Warn", message: `The request of run ${subagentId} could not be saved.` })),
    readRequest: (run) => {
      const file = getRequestFile(run.subagentId);
      return Effect.matchEffect(fileStore.readFile(file), {
        onSuccess: (text) => decodeRequestRecord(file, text),
        onFailure: ({ code, message }) =>
          code === "ENOENT"
            ? Effect.map(readRunEntries(run), (entries) => reconstructRequest(run, entries))
            : Effect.fail(new BadFile({ file, problem: `${message}.`, fix: "Check the file's permissions." })),
      });
    },
    hasStarted: (run) => Effect.map(readRunEntries(run), (entries) => findFirstPrompt(entries, run) !== undefined),
  };
};
