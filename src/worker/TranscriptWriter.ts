// Writes a session's transcript. Pi keeps the session in memory only, because it ends a run when a write fails.
import { appendFileSync, truncateSync } from "node:fs";
import type { FileEntry, SessionEntry, SessionManager } from "@earendil-works/pi-coding-agent";
import { getErrorMessage } from "../domain/Errors.ts";
import { HistorySource, type SessionSpec, type UsageRecord } from "../domain/WorkerProtocol.ts";
import type { Pi } from "../platform/PiModules.ts";
import { readTranscript, type TranscriptPart } from "../platform/TranscriptReader.ts";

/** The methods are synchronous because Pi's event listeners call them. */
export interface TranscriptWriter {
  readonly sessionManager: SessionManager;
  /** Returns the usage of the entries added since the last call. The initial history is never counted. */
  readonly takeUsageRecords: () => Array<UsageRecord>;
  /** Returns the usage of the entries from `entryIndex` on, including those of the initial history. */
  readonly listUsageRecords: (entryIndex: number) => Array<UsageRecord>;
  /** Appends the unwritten entries. Returns the error message on failure; the next call retries. */
  readonly flush: () => string | undefined;
}

/** `offset` is the length of the part that the session's own transcript already holds. */
const readHistory = ({ history, transcriptPath }: SessionSpec): TranscriptPart =>
  HistorySource.match(history, {
    Empty: () => ({ entries: [], offset: 0 }),
    Reopen: () => readTranscript(transcriptPath),
    Fork: ({ transcript }) => ({ entries: readTranscript(transcript).entries, offset: 0 }),
    // The entries are the result of the parent's `getBranch()`.
    Branch: ({ entries }) => ({ entries: [...entries] as Array<SessionEntry>, offset: 0 }),
  });

/** A transcript has one branch. Relinking it keeps the entries before a corrupt line in the context. */
const relinkEntries = (entries: ReadonlyArray<SessionEntry>): Array<SessionEntry> =>
  entries.map((entry, index) => ({ ...entry, parentId: entries[index - 1]?.id ?? null }));

type ModelName = Pick<SessionSpec["model"], "provider" | "id">;

const getUsageRecords = (entry: SessionEntry, { provider, id: model }: ModelName): Array<UsageRecord> => {
  const source = entry.type === "message" ? entry.message : entry;
  if (!("usage" in source) || source.usage === undefined) return [];
  const { usage } = source;
  if (usage.input + usage.output + usage.cacheRead + usage.cacheWrite + usage.cost.total === 0) return [];
  if (!("provider" in source)) return [{ provider, model, usage }];
  // A router can answer with another model than the requested one.
  const responseModel = "responseModel" in source ? source.responseModel : undefined;
  return [{ provider: source.provider, model: responseModel ?? source.model, usage }];
};

const getHeaderEntries = (manager: SessionManager): Array<FileEntry> => [manager.getHeader() ?? []].flat();

export const openTranscript = (Pi: Pi, spec: SessionSpec): TranscriptWriter => {
  const history = readHistory(spec);
  const emptyManager = Pi.SessionManager.inMemory(spec.cwd, { id: spec.piSessionId });
  const sessionManager =
    history.entries.length === 0
      ? emptyManager
      : Pi.SessionManager.inMemory(spec.cwd, {}, [
          ...getHeaderEntries(emptyManager),
          ...relinkEntries(history.entries),
        ]);
  let writtenBytes = history.offset;
  let writtenCount = writtenBytes > 0 ? history.entries.length : 0;
  let currentModel: ModelName = spec.model;
  let reportedCount = history.entries.length;
  // A crash or a full disk can leave a partial line after `writtenBytes`.
  let mayHavePartialLine = writtenBytes > 0;

  const toUsageRecords = (entries: ReadonlyArray<SessionEntry>): Array<UsageRecord> =>
    entries.flatMap((entry) => {
      if (entry.type === "model_change") currentModel = { provider: entry.provider, id: entry.modelId };
      return getUsageRecords(entry, currentModel);
    });

  return {
    sessionManager,
    takeUsageRecords: () => {
      const entries = sessionManager.getEntries().slice(reportedCount);
      reportedCount += entries.length;
      return toUsageRecords(entries);
    },
    listUsageRecords: (entryIndex) => toUsageRecords(sessionManager.getEntries().slice(entryIndex)),
    flush: () => {
      const entries = sessionManager.getEntries().slice(writtenCount);
      if (entries.length === 0) return undefined;
      const text = [...(writtenBytes === 0 ? getHeaderEntries(sessionManager) : []), ...entries]
        .map((entry) => `${JSON.stringify(entry)}\n`)
        .join("");
      try {
        if (mayHavePartialLine && writtenBytes > 0) truncateSync(spec.transcriptPath, writtenBytes);
        appendFileSync(spec.transcriptPath, text, { mode: 0o600, flag: writtenBytes === 0 ? "w" : "a" });
      } catch (cause) {
        mayHavePartialLine = true;
        return getErrorMessage(cause);
      }
      mayHavePartialLine = false;
      writtenBytes += Buffer.byteLength(text);
      writtenCount += entries.length;
      return undefined;
    },
  };
};
