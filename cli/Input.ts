// Reads prompts and task files, from a file or standard input.
import { createReadStream, fstatSync } from "node:fs";
import * as NodeStream from "@effect/platform-node/NodeStream";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import type * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import { MAX_TASKS } from "../src/domain/Batch.ts";
import { MAX_PROMPT_BYTES } from "../src/domain/config/Limits.ts";
import { decodeFileValue, quoteValue } from "../src/domain/Decode.ts";
import { BadFile, getErrorMessage, Refused } from "../src/domain/Errors.ts";
import { parseJson } from "../src/domain/Json.ts";
import { parseOutputSchema } from "../src/domain/results/OutputSchema.ts";
import { removeBlankValues, TASK_FIELDS } from "../src/shared/BlankValues.ts";
import { printError } from "./Output.ts";

const STDIN_PATH = "-";

const getDisplayName = (path: string): string => (path === STDIN_PATH ? "standard input" : path);

const readText = Effect.fnUntraced(function* (path: string, maxBytes: number): Effect.fn.Return<string, BadFile> {
  const file = getDisplayName(path);
  if (path === STDIN_PATH && process.stdin.isTTY) yield* printError("Reading standard input. End it with Ctrl+D.");
  const sizeError = new BadFile({
    file,
    problem: `The input is over ${maxBytes / 2 ** 20} MB.`,
    fix: "Move the content to separate files, and name them in the task.",
  });
  const chunks = yield* NodeStream.fromReadable({
    evaluate: () => (path === STDIN_PATH ? process.stdin : createReadStream(path)),
    onError: (cause) =>
      new BadFile({ file, problem: `The file cannot be read (${getErrorMessage(cause)}).`, fix: "Check the path." }),
  }).pipe(
    Stream.limitBytes(maxBytes, () => Stream.fail(sizeError)),
    Stream.runCollect,
  );
  return yield* Effect.try({
    try: () => new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)),
    catch: () => new BadFile({ file, problem: "The input is not UTF-8 text.", fix: "Save it as UTF-8." }),
  });
});

const isStdinRedirected: Effect.Effect<boolean> = Effect.try(() => fstatSync(0)).pipe(
  Effect.map((stats) => stats.isFIFO() || stats.isFile()),
  Effect.orElseSucceed(() => false),
);

/** With an `argument`, standard input is not read: it may never end, or belong to a shell loop. */
export const readPrompt = Effect.fnUntraced(function* (
  argument: string | undefined,
): Effect.fn.Return<string, Refused | BadFile> {
  if (argument === undefined && process.stdin.isTTY) {
    return yield* new Refused({
      problem: "The prompt is missing.",
      fix: "Pass it in quotes after the command, or on standard input.",
    });
  }
  if (argument === undefined || argument === STDIN_PATH) return yield* readText(STDIN_PATH, MAX_PROMPT_BYTES);
  if (yield* isStdinRedirected)
    yield* printError("Note: standard input is not read, because there is a prompt. Pipe in both, with no argument.");
  return argument;
});

/** Reads the file of `--schema`, so that an invalid schema is reported before a worker starts. */
export const readOutputSchema = (path: string): Effect.Effect<Schema.JsonObject, Refused | BadFile> =>
  readText(path, MAX_PROMPT_BYTES).pipe(
    Effect.mapError(({ problem, fix }) => new Refused({ problem: `--schema ${path}: ${problem}`, fix })),
    Effect.flatMap((text) => Effect.fromResult(parseJson(getDisplayName(path), text))),
    Effect.flatMap((json) =>
      Effect.mapError(
        Effect.fromResult(parseOutputSchema(JSON.stringify(json))),
        ({ problem, fix }) => new Refused({ problem: `--schema ${path} ${problem}`, fix }),
      ),
    ),
  );

/** Reads a JSON array. An error identifies the invalid item by `itemName`, position and id. */
export const readJsonArray = Effect.fnUntraced(function* <A>(
  path: string,
  {
    itemName,
    itemSchema,
    normalizeItem = (item) => item,
  }: {
    readonly itemName: string;
    readonly itemSchema: Schema.Decoder<A>;
    readonly normalizeItem?: (item: unknown) => unknown;
  },
): Effect.fn.Return<Array<A>, BadFile> {
  const file = getDisplayName(path);
  const text = yield* readText(path, MAX_TASKS * MAX_PROMPT_BYTES);
  const json = yield* Effect.fromResult(parseJson(file, text));
  if (!Array.isArray(json)) {
    const fix = `Put the ${itemName}s between [ and ].`;
    return yield* new BadFile({ file, problem: "The top-level value is not a JSON array.", fix });
  }
  return yield* Effect.forEach(json, (item: unknown, index) => {
    const idSuffix = Predicate.hasProperty(item, "id") ? ` (${quoteValue(item.id)})` : "";
    return Effect.mapError(
      Effect.fromResult(decodeFileValue(itemSchema, normalizeItem(removeBlankValues(item, TASK_FIELDS)), { file })),
      ({ problem, fix }) => new BadFile({ file, problem: `In ${itemName} ${index + 1}${idSuffix}: ${problem}`, fix }),
    );
  });
});
