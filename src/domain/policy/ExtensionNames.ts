import { basename, dirname } from "node:path";
import type { ExtensionInfo } from "../Parent.ts";

/** The names by which a user can refer to an extension: its path, file, module and package. */
export const listExtensionNames = ({ path, source }: Pick<ExtensionInfo, "path" | "source">): Array<string> => {
  const packageName = source.replace(/^(npm|git):/, "").replace(/(?<=.)@[^/]*$/, "");
  const stem = basename(path).replace(/\.[cm]?[jt]s$/, "");
  const moduleName = stem === "index" ? basename(dirname(path)) : stem;
  return [path, basename(path), moduleName, source, packageName, basename(packageName)];
};
