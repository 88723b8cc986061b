// The files that a subagent must write: a role's outputs, or a research run's findings.
import { dirname } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { getErrorMessage } from "../../src/domain/Errors.ts";
import type { Output } from "../../src/domain/Run.ts";
import { formatDuration, truncateLine } from "../../src/shared/Text.ts";
import type { SubagentConfig } from "./SubagentContext.ts";

/** Undefined unless `path` is a regular file. */
const getFileSize = (path: string): Effect.Effect<number | undefined, never, FileSystem> =>
  FileSystem.use((fileSystem) => fileSystem.stat(path)).pipe(
    Effect.match({
      onSuccess: ({ type, size }) => (type === "File" ? Number(size) : undefined),
      onFailure: () => undefined,
    }),
  );

const findParseError = (path: string): Effect.Effect<string | undefined, never, FileSystem> =>
  FileSystem.use((fileSystem) => fileSystem.readFileString(path)).pipe(
    Effect.flatMap((text) => Effect.try({ try: (): unknown => JSON.parse(text), catch: (cause) => cause })),
    Effect.match({ onSuccess: () => undefined, onFailure: (cause) => truncateLine(getErrorMessage(cause), 200) }),
  );

/** A failure is only logged: the subagent sees it when it writes the file. */
export const createOutputDirectories = Effect.fnUntraced(function* ({ outputs }: SubagentConfig) {
  const fileSystem = yield* FileSystem;
  for (const { path } of outputs) {
    yield* fileSystem
      .makeDirectory(dirname(path), { recursive: true })
      .pipe(Effect.ignore({ log: "Warn", message: `Cannot create the output directory of ${path}` }));
  }
});

/** Undefined unless it is a research run. */
export const getFindingsSize = Effect.fnUntraced(function* ({ research }: SubagentConfig) {
  return research && ((yield* getFileSize(research.findingsPath)) ?? 0);
});

/** A findings file counts as written only if it is larger than `initialFindingsSize`. */
export const inspectOutputs = (
  { outputs }: SubagentConfig,
  initialFindingsSize: number | undefined,
): Effect.Effect<Array<Output>, never, FileSystem> =>
  Effect.forEach(
    outputs,
    Effect.fnUntraced(function* ({ name, path, required }) {
      const size = yield* getFileSize(path);
      const exists = size !== undefined && (initialFindingsSize === undefined || size > initialFindingsSize);
      const parseError = exists && required && /\.json$/i.test(name) ? yield* findParseError(path) : undefined;
      return { name, path, required, exists, ...(parseError === undefined ? {} : { parseError }) };
    }),
  );

/** Tells a reader of the findings that the research did not finish. */
export const appendTerminationMarker = Effect.fnUntraced(function* ({ research }: SubagentConfig, endedAt: number) {
  if (research === undefined) return;
  const fileSystem = yield* FileSystem;
  const reason = `wall-clock cap of ${formatDuration(research.capMs)} reached`;
  const marker = `\n\n<!-- research-terminated: ${reason} at ${new Date(endedAt).toISOString()} -->\n`;
  yield* fileSystem
    .writeFileString(research.findingsPath, marker, { flag: "a" })
    .pipe(Effect.ignore({ log: "Warn", message: `Cannot append the termination marker to ${research.findingsPath}` }));
});
