import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import { appendRepoSearch, type ConfigFile } from "../../src/domain/config/ConfigFile.ts";
import { renameFile, writeFileAtomically } from "../../src/platform/AtomicFile.ts";
import { resolveRealPath, statPath } from "../../src/shared/Paths.ts";

/** Adds `legacyContent` to `file`, whose current content is `text`. Concurrent processes write identical text. */
export const importLegacyConfig = Effect.fnUntraced(function* (
  legacyContent: ConfigFile,
  file: string,
  text: string | undefined,
) {
  const fs = yield* FileSystem.FileSystem;
  const target = resolveRealPath(file);
  const mode = (statPath(target)?.mode ?? 0o600) & 0o777;
  yield* writeFileAtomically(target, appendRepoSearch(text ?? "{}\n", legacyContent.repoSearch));
  yield* fs.chmod(target, mode);
});

/** Renames `file` without overwriting an earlier archive. */
export const archiveLegacyConfig = Effect.fnUntraced(function* (file: string) {
  const fs = yield* FileSystem.FileSystem;
  const suffix = (yield* fs.exists(`${file}.migrated.bak`)) ? `-${yield* Clock.currentTimeMillis}` : "";
  yield* renameFile(file, `${file}.migrated${suffix}.bak`);
});
