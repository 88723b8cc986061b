// Reads stored runs for `show`, `watch` and `run --resume-from`.
import * as Effect from "effect/Effect";
import { RunStore } from "../services/RunStore.ts";
import { BadFile, getErrorCode, getErrorMessage, type Refused } from "../src/domain/Errors.ts";
import { resolveIdPrefix } from "../src/domain/IdPrefix.ts";
import { readTranscript, type TranscriptPart } from "../src/platform/TranscriptReader.ts";

export const resolveSubagentId = (input: string): Effect.Effect<string, Refused, RunStore> =>
  RunStore.use((store) =>
    Effect.flatMap(store.ids, (storedIds) => Effect.fromResult(resolveIdPrefix(input, storedIds))),
  );

/** Reads the entries after the byte `offset`. A run that has not started has none. */
export const readRunTranscript = Effect.fnUntraced(function* (
  subagentId: string,
  offset: number = 0,
): Effect.fn.Return<TranscriptPart, BadFile, RunStore> {
  const store = yield* RunStore;
  const file = store.files(subagentId).transcript;
  return yield* Effect.try(() => readTranscript(file, offset)).pipe(
    Effect.catch(({ cause }) =>
      getErrorCode(cause) === "ENOENT"
        ? Effect.succeed({ entries: [], offset })
        : Effect.fail(
            new BadFile({
              file,
              problem: `The transcript cannot be read (${getErrorMessage(cause)}).`,
              fix: "Check its permissions.",
            }),
          ),
    ),
  );
});
