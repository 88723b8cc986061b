import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { PlatformError } from "effect/PlatformError";
import type * as Scope from "effect/Scope";
import { writeFileAtomically } from "../../src/platform/AtomicFile.ts";
import { isInside } from "../../src/shared/Paths.ts";

/** Atomic file writes. Content that could not be written stays readable, and is retried when the scope closes. */
export interface RunFileStore {
  /** Synchronous, which lists thousands of runs several times faster than the thread pool does. */
  readonly readFile: (file: string) => Effect.Effect<string, NodeJS.ErrnoException>;
  /** Creates the parent directories, with mode 0700. */
  readonly writeFile: (file: string, content: string) => Effect.Effect<void, PlatformError>;
  readonly removeDirectory: (directory: string) => Effect.Effect<void, PlatformError>;
}

export const makeRunFileStore: Effect.Effect<RunFileStore, never, FileSystem.FileSystem | Scope.Scope> = Effect.gen(
  function* () {
    const fs = yield* FileSystem.FileSystem;
    const unsavedContents = new Map<string, string>();

    const readFile: RunFileStore["readFile"] = (file) =>
      Effect.try({
        try: () => unsavedContents.get(file) ?? readFileSync(file, "utf8"),
        catch: (cause) => cause as NodeJS.ErrnoException, // the only kind that `readFileSync` throws
      });

    const writeFile: RunFileStore["writeFile"] = Effect.fnUntraced(function* (file, content) {
      unsavedContents.set(file, content);
      yield* fs.makeDirectory(dirname(file), { recursive: true, mode: 0o700 });
      yield* Effect.provideService(writeFileAtomically(file, content), FileSystem.FileSystem, fs);
      unsavedContents.delete(file);
    });

    const removeDirectory: RunFileStore["removeDirectory"] = Effect.fnUntraced(function* (directory) {
      for (const file of unsavedContents.keys()) if (isInside(file, directory)) unsavedContents.delete(file);
      yield* fs.remove(directory, { recursive: true, force: true });
    });

    yield* Effect.addFinalizer(() =>
      Effect.forEach([...unsavedContents], ([file, content]) =>
        Effect.ignore(writeFile(file, content), { log: "Warn", message: "A run's file could not be saved at exit." }),
      ),
    );

    return { readFile, writeFile, removeDirectory };
  },
);
