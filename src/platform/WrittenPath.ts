import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import { resolveRealPath } from "../shared/Paths.ts";
import type { Pi } from "./PiModules.ts";

/**
 * Returns the real path that `edit` or `write` would change for a `path` argument. Pi does not export its path
 * normalization, so its `write` tool is run with operations that only record the path.
 */
export const resolveWrittenPath = async (Pi: Pi, cwd: string, path: string): Promise<string> => {
  let resolvedPath = "";
  const probe = Pi.createWriteToolDefinition(cwd, {
    operations: {
      mkdir: () => Promise.resolve(),
      writeFile: (file) => Promise.resolve(void (resolvedPath = file)),
    },
  });
  // The tool reads only `cwd` from its context.
  await probe.execute("", { path, content: "" }, undefined, undefined, { cwd } as ExtensionToolContext);
  return resolveRealPath(resolvedPath);
};
