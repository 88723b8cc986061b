import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { Roles } from "../services/Roles.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import type { ConfiguredRole, Settings } from "../src/domain/config/Settings.ts";
import { parseConfiguredRole, type RoleDefinition } from "../src/domain/roles/AgentFile.ts";
import { listPackageRoleDirectories } from "../src/shared/PackageRoles.ts";
import { getProjectRoot, listAncestors, resolveRealPath, statPath } from "../src/shared/Paths.ts";
import { makeCatalog } from "./roles/Catalog.ts";
import { getMemoryDirectory } from "./roles/RoleMemory.ts";
import { makePromptReader } from "./roles/PromptFiles.ts";
import { type DirectoryReader, makeDirectoryReader } from "./roles/RoleDirectory.ts";

interface RoleDirectory {
  readonly path: string;
  /** The directory that each `promptFile` must be inside. */
  readonly promptRoot?: string;
  readonly readRoles: DirectoryReader;
}

export const layer: Layer.Layer<Roles, never, RuntimePaths> = Layer.effect(
  Roles,
  Effect.gen(function* () {
    const { cwd, home, agentDir, packageDir } = yield* RuntimePaths;
    const addPromptFiles = makePromptReader();
    const readBuiltInRoles = makeDirectoryReader({ origin: "built-in", isClaudeFormat: false });
    let builtInRoles: ReadonlyArray<RoleDefinition> | undefined;

    const userDirectories: ReadonlyArray<RoleDirectory> = [
      {
        path: join(home, ".claude", "agents"),
        readRoles: makeDirectoryReader({ origin: "user", isClaudeFormat: true }),
      },
      {
        path: join(home, ".agents", "agents"),
        readRoles: makeDirectoryReader({ origin: "user", isClaudeFormat: false }),
      },
      { path: join(agentDir, "agents"), readRoles: makeDirectoryReader({ origin: "user", isClaudeFormat: false }) },
    ];
    const userRealPaths = userDirectories.map(({ path }) => resolveRealPath(path));
    const projectSearches = [".claude", ".agents", ".pi"].map((directoryName) => ({
      candidates: listAncestors(cwd)
        .map((root) => join(root, directoryName, "agents"))
        .filter((path) => !userRealPaths.includes(resolveRealPath(path))),
      readRoles: makeDirectoryReader({ origin: "project", isClaudeFormat: directoryName === ".claude" }),
    }));
    const findProjectDirectories = (): Array<RoleDirectory> =>
      projectSearches.flatMap(({ candidates, readRoles }) => {
        const path = candidates.find((candidate) => statPath(candidate)?.isDirectory());
        return path === undefined ? [] : [{ path, promptRoot: getProjectRoot(path), readRoles }];
      });

    const parsedRoles = new WeakMap<ConfiguredRole, RoleDefinition>();
    const readConfiguredRoles = ({ roles }: Settings, origin: ConfiguredRole["origin"]): Array<RoleDefinition> => {
      const definitions = roles
        .filter((role) => role.origin === origin)
        .map((role) => {
          const definition = parsedRoles.get(role) ?? parseConfiguredRole(role);
          parsedRoles.set(role, definition);
          return definition;
        });
      const projectFile = origin === "project" ? definitions[0]?.file : undefined;
      return addPromptFiles(definitions, projectFile && getProjectRoot(projectFile));
    };

    const readPackageRoles = makeDirectoryReader({ origin: "package", isClaudeFormat: false });
    const findPackageDirectories = (configDirectory: string): Array<RoleDirectory> =>
      listPackageRoleDirectories(configDirectory).map(({ path, packageRoot }) => ({
        path,
        promptRoot: packageRoot,
        readRoles: readPackageRoles,
      }));
    const readDirectories = (directories: ReadonlyArray<RoleDirectory>): Effect.Effect<Array<Array<RoleDefinition>>> =>
      Effect.forEach(directories, ({ path, promptRoot, readRoles }) =>
        Effect.map(readRoles(path), (definitions) => addPromptFiles(definitions, promptRoot)),
      );

    return Roles.of({
      loadCatalog: Effect.fnUntraced(function* (settings, trusted) {
        builtInRoles ??= yield* readBuiltInRoles(join(packageDir, "src", "roles"));
        const sources = [
          ...(yield* readDirectories(findPackageDirectories(agentDir))),
          ...(yield* readDirectories(trusted ? findPackageDirectories(join(cwd, ".pi")) : [])),
          ...(yield* readDirectories(userDirectories)),
          readConfiguredRoles(settings, "user"),
          trusted ? readConfiguredRoles(settings, "project") : [],
          ...(yield* readDirectories(trusted ? findProjectDirectories() : [])),
        ];
        return yield* Effect.fromResult(makeCatalog(builtInRoles, sources, settings.roleModels));
      }),
      listProjectDirectories: Effect.sync(() => [
        ...findProjectDirectories().map(({ path }) => path),
        ...[getMemoryDirectory(join(cwd, ".pi"))].filter((path) => statPath(path) !== undefined),
      ]),
    });
  }),
);
