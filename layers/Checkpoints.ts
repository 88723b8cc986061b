import { join } from "node:path";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import { Checkpoints } from "../services/Checkpoints.ts";
import { Git } from "../services/Git.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { isInside, resolveRealPath } from "../src/shared/Paths.ts";
import { openStore } from "./checkpoints/CheckpointStore.ts";
import { tryFileOperation } from "./checkpoints/FileAccess.ts";
import { getStoreDirectory, isStoreExpired } from "./checkpoints/StoreDirectory.ts";

/** What Pi and this package write in the agent directory while a subagent runs. */
const RUNTIME_ENTRY_NAMES = [
  "checkpoints",
  "ming-claims",
  "ming-sockets",
  "restore",
  "subagents",
  "sessions",
  "worktrees",
  "ming.log",
];

export const layer: Layer.Layer<Checkpoints, never, FileSystem | Git | RuntimePaths> = Layer.effect(
  Checkpoints,
  Effect.gen(function* () {
    const fs = yield* FileSystem;
    const git = yield* Git;
    const agentDirectory = resolveRealPath((yield* RuntimePaths).agentDir);
    const storesDirectory = join(agentDirectory, "checkpoints");

    const pruneStores = Effect.fn("Checkpoints.pruneStores")(function* (minutes: number) {
      const expiryTime = (yield* Clock.currentTimeMillis) - minutes * 60_000;
      const names = yield* Effect.orElseSucceed(fs.readDirectory(storesDirectory), () => []);
      for (const directory of names.map((name) => join(storesDirectory, name))) {
        yield* fs
          .remove(directory, { recursive: true, force: true })
          .pipe(
            Effect.when(tryFileOperation(() => isStoreExpired(directory, expiryTime))),
            Effect.ignore({ log: "Warn", message: "A checkpoint store could not be pruned." }),
          );
      }
    });

    const openCheckoutStore = (root: string): ReturnType<typeof openStore> =>
      openStore({
        git,
        root,
        directory: getStoreDirectory(storesDirectory, root),
        excludedPaths: isInside(root, agentDirectory)
          ? RUNTIME_ENTRY_NAMES.map((name) => join(agentDirectory, name))
          : [agentDirectory],
      });

    return Checkpoints.of({
      openStore: openCheckoutStore,
      seedStore: (root) =>
        openCheckoutStore(root).pipe(
          Effect.flatMap(({ seedStore }) => seedStore),
          Effect.scoped,
          Effect.ignore({ log: "Warn", message: "A checkpoint store could not be seeded." }),
        ),
      pruneStores,
    });
  }),
);
