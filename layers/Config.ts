import { join } from "node:path";
import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Result from "effect/Result";
import { Config } from "../services/Config.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { type ConfigFile, parseConfig, parseLegacyConfig } from "../src/domain/config/ConfigFile.ts";
import { applyConfig, type ConfigSource } from "../src/domain/config/Merge.ts";
import { DEFAULT_SETTINGS, type Settings } from "../src/domain/config/Settings.ts";
import type { BadFile } from "../src/domain/Errors.ts";
import { makeFileCache } from "../src/platform/FileCache.ts";
import { listAncestors, resolveRealPath, statPath } from "../src/shared/Paths.ts";
import { archiveLegacyConfig, importLegacyConfig } from "./config/Legacy.ts";

interface ConfigPaths {
  readonly file: string;
  readonly legacyFile: string;
}

const getConfigPaths = (directory: string): ConfigPaths => ({
  file: join(directory, "ming-core.json"),
  legacyFile: join(directory, "repo-search-subagent.json"),
});

const listExistingFiles = ({ file, legacyFile }: ConfigPaths): ReadonlyArray<string> =>
  [file, legacyFile].filter((path) => statPath(path));

/** `FileCache` returns the same object for an unchanged file. */
const haveSameContent = Array.makeEquivalence<ConfigSource>((a, b) => a.content === b.content);

export const layer: Layer.Layer<Config, never, FileSystem.FileSystem | RuntimePaths> = Layer.effect(
  Config,
  Effect.gen(function* () {
    const fs = yield* FileSystem.FileSystem;
    const { cwd, agentDir } = yield* RuntimePaths;

    const projectCandidates = listAncestors(cwd)
      .map((directory) => join(directory, ".pi"))
      .filter((directory) => resolveRealPath(directory) !== resolveRealPath(agentDir))
      .map(getConfigPaths);
    const findProjectPaths = (): ConfigPaths | undefined =>
      projectCandidates.find((paths) => listExistingFiles(paths).length > 0);

    const readConfig = makeFileCache((file, text) =>
      Result.map(parseConfig(file, text), (content) => ({ text, content })),
    );
    const readLegacyConfig = makeFileCache(parseLegacyConfig);
    const attemptedMigrations = new WeakSet<ConfigFile>();

    const readSources = Effect.fnUntraced(function* (
      { file, legacyFile }: ConfigPaths,
      origin: ConfigSource["origin"],
    ): Effect.fn.Return<ReadonlyArray<ConfigSource>, BadFile> {
      // The legacy file is read first: a concurrent migration archives it only after writing `file`.
      const legacyResult = readLegacyConfig(legacyFile);
      const current = yield* Effect.fromResult(readConfig(file));
      const isSuperseded = current?.content.repoSearch !== undefined;
      const legacy = isSuperseded ? Result.getOrUndefined(legacyResult) : yield* Effect.fromResult(legacyResult);

      if (origin === "user" && legacy !== undefined && !attemptedMigrations.has(legacy)) {
        attemptedMigrations.add(legacy);
        // After a crash or a failure, such as in a read-only directory, the legacy file still applies.
        yield* (isSuperseded ? Effect.void : importLegacyConfig(legacy, file, current?.text)).pipe(
          Effect.andThen(archiveLegacyConfig(legacyFile)),
          Effect.provideService(FileSystem.FileSystem, fs),
          Effect.ignore({ log: "Warn", message: `Cannot migrate ${legacyFile}` }),
        );
      }
      return [
        ...(current ? [{ file, origin, content: current.content }] : []),
        ...(legacy && !isSuperseded ? [{ file: legacyFile, origin, content: legacy }] : []),
      ];
    });

    const cacheByTrust = new Map<boolean, { sources: ReadonlyArray<ConfigSource>; settings: Settings }>();

    const loadSettings = Effect.fnUntraced(function* (trusted: boolean) {
      const projectPaths = trusted ? findProjectPaths() : undefined;
      const userSources = yield* readSources(getConfigPaths(agentDir), "user");
      const projectSources = projectPaths ? yield* readSources(projectPaths, "project") : [];
      const sources = [...userSources, ...projectSources];
      const cached = cacheByTrust.get(trusted);
      if (cached && haveSameContent(cached.sources, sources)) return cached.settings;
      const settings = sources.reduce(applyConfig, DEFAULT_SETTINGS);
      cacheByTrust.set(trusted, { sources, settings });
      return settings;
    });

    const listProjectFiles = Effect.sync(() => {
      const paths = findProjectPaths();
      return paths ? listExistingFiles(paths) : [];
    });

    return Config.of({ loadSettings, listProjectFiles });
  }),
);
