// Finds the role directories of installed Pi packages. The start-up entry imports this file, so it must not import Effect.
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { isRecord } from "./BlankValues.ts";
import { expandPath, isInside } from "./Paths.ts";

/** The value at `keys` in a JSON file. Pi reports a malformed settings file or manifest itself. */
const readJsonList = (file: string, keys: ReadonlyArray<string>): Array<unknown> => {
  try {
    const content: unknown = JSON.parse(new TextDecoder().decode(readFileSync(file)));
    return [keys.reduce((value, key) => (isRecord(value) ? value[key] : undefined), content) ?? []].flat();
  } catch {
    return [];
  }
};

/** Where Pi installs `source`. `configDirectory` holds the settings file that lists it. */
const getPackageRoot = (source: string, configDirectory: string): string => {
  const npmName = /^npm:\s*(@?[^@]+)/.exec(source)?.[1];
  if (npmName !== undefined) return join(configDirectory, "npm", "node_modules", npmName.trim());
  const [, host, path] =
    /^(?=git:|(?:https?|ssh):\/\/)(?:git:(?!\/\/))?(?:\w+:\/\/)?(?:[^@/]+@)?([^/:]+)(?::\d+(?=\/))?[/:]([^@#]+)/.exec(
      source,
    ) ?? [];
  if (host === undefined || path === undefined) return expandPath(source, configDirectory);
  return join(configDirectory, "git", host, path.replace(/(\.git)?\/?$/, ""));
};

export interface PackageRoleDirectory {
  readonly path: string;
  readonly packageRoot: string;
}

/** The directories in `pi.subagents.agents` of each package that `configDirectory/settings.json` lists. */
export const listPackageRoleDirectories = (configDirectory: string): Array<PackageRoleDirectory> =>
  readJsonList(join(configDirectory, "settings.json"), ["packages"]).flatMap((entry) => {
    const source = isRecord(entry) ? entry["source"] : entry;
    if (typeof source !== "string" || (source.startsWith("file://") && !URL.canParse(source))) return [];
    const packageRoot = getPackageRoot(source.trim(), configDirectory);
    return readJsonList(join(packageRoot, "package.json"), ["pi", "subagents", "agents"])
      .filter((path) => typeof path === "string")
      .map((path) => ({ path: resolve(packageRoot, path), packageRoot }))
      .filter(({ path }) => isInside(path, packageRoot));
  });
