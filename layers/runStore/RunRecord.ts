// The stored form of a run: `run.json` in its directory.
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { BadFile, getErrorMessage } from "../../src/domain/Errors.ts";
import { Run, toRunRecord } from "../../src/domain/Run.ts";
import { truncateLine } from "../../src/shared/Text.ts";
import { Owner } from "./Owner.ts";

const FORMAT_VERSION = 2;

const RunRecord = Schema.Struct({ formatVersion: Schema.Literals([1, FORMAT_VERSION]), owner: Owner, ...Run.fields });
const decodeRecordFields = Schema.decodeUnknownResult(RunRecord);
const hasNewerFormat = Schema.is(
  Schema.Struct({ formatVersion: Schema.Number.check(Schema.isGreaterThan(FORMAT_VERSION)) }),
);

export interface OwnedRun {
  readonly owner: Owner;
  readonly run: Run;
}

/** A damaged record expires like any other. One in a newer format may belong to a live run, and is never removed. */
export interface UnreadableRecord {
  readonly _tag: "Damaged" | "NewerFormat";
  readonly error: BadFile;
}

export const encodeRunRecord = ({ owner, run }: OwnedRun): string =>
  `${JSON.stringify({ formatVersion: FORMAT_VERSION, owner, ...toRunRecord(run) })}\n`;

export const makeDamagedRecord = (file: string, cause: unknown): UnreadableRecord => ({
  _tag: "Damaged",
  error: new BadFile({
    file,
    problem: `This stored run is damaged: ${truncateLine(getErrorMessage(cause), 200)}.`,
    fix: "Its report and transcript, if any, are in the same directory.",
  }),
});

export const decodeRunRecord = (file: string, text: string): Result.Result<OwnedRun, UnreadableRecord> =>
  Result.gen(function* () {
    const json = yield* Result.try({
      try: (): unknown => JSON.parse(text),
      catch: (cause) => makeDamagedRecord(file, cause),
    });
    if (hasNewerFormat(json)) {
      const error = new BadFile({
        file,
        problem: `This run was stored in a newer format (formatVersion ${json.formatVersion}).`,
        fix: "Update pi-ming-subagents to read it.",
      });
      return yield* Result.fail<UnreadableRecord>({ _tag: "NewerFormat", error });
    }
    const record = yield* Result.mapError(decodeRecordFields(json), (cause) => makeDamagedRecord(file, cause));
    // Version 1 cleared `reusable` whenever a process released a run, so there it does not mean a termination.
    const isReleased = record.formatVersion === 1 && !record.reusable;
    return {
      owner: record.owner,
      run: toRunRecord(isReleased ? { ...record, reusable: true, released: true } : record),
    };
  });
