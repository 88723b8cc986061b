// Answers stay out of Pi's trust store, where a yes would also run any extension that the project adds later.
import * as Predicate from "effect/Predicate";
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { decodeFileValue } from "../Decode.ts";
import { BadFile } from "../Errors.ts";
import { parseJson } from "../Json.ts";

const FORMAT_VERSION = 1;

const TrustFile = Schema.Struct({
  formatVersion: Schema.Literal(FORMAT_VERSION),
  projects: Schema.Record(Schema.String, Schema.Boolean),
});

/** Whether each project is trusted, by its real path. */
export type TrustAnswers = (typeof TrustFile.Type)["projects"];

export const parseTrustFile = (file: string, text: string): Result.Result<TrustAnswers, BadFile> =>
  Result.gen(function* () {
    const json = yield* parseJson(file, text);
    const version = Predicate.hasProperty(json, "formatVersion") ? json.formatVersion : undefined;
    if (typeof version === "number" && version > FORMAT_VERSION) {
      const problem = `Its formatVersion is ${version}, and this version reads only ${FORMAT_VERSION}.`;
      return yield* Result.fail(new BadFile({ file, problem, fix: "Update pi-ming-subagents." }));
    }
    return (yield* decodeFileValue(TrustFile, json, { file })).projects;
  });

export const formatTrustFile = (projects: TrustAnswers): string =>
  `${JSON.stringify(TrustFile.make({ formatVersion: FORMAT_VERSION, projects }), null, 2)}\n`;
