// A subagent's outputs, findings and memory are at paths that this package chose, so they need no permission.
import type { Extension, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { SessionSpec } from "../../domain/WorkerProtocol.ts";
import type { Pi } from "../../platform/PiModules.ts";
import { expandPath, resolveRealPath } from "../../shared/Paths.ts";
import { WRITE_TOOLS } from "../../shared/ToolNames.ts";

const OWN_FILE_TOOLS = ["read", ...WRITE_TOOLS];

/** The file in `spec.ownPaths` that a call reads or writes. A symlink at such a path is not that file. */
export const findOwnFile = (
  { cwd, ownPaths = [] }: SessionSpec,
  toolName: string,
  input: object,
): string | undefined => {
  const path: unknown = Reflect.get(input, "path");
  if (ownPaths.length === 0 || !OWN_FILE_TOOLS.includes(toolName) || typeof path !== "string") return undefined;
  const realPath = resolveRealPath(expandPath(path, cwd));
  return ownPaths.includes(realPath) ? realPath : undefined;
};

/** A findings file that the model chose counts only if it is Markdown, so that `findingsPath` cannot open `.env`. */
export const listIgnoreExemptions = ({ ownPaths = [], appendOnlyPath }: SessionSpec): ReadonlyArray<string> =>
  appendOnlyPath?.endsWith(".md") ? [...ownPaths, appendOnlyPath] : ownPaths;

const listParameterNames = ({ parameters }: ToolDefinition): string =>
  Object.keys((parameters as { readonly properties?: object }).properties ?? {}) // a JSON Schema of an object
    .toSorted()
    .join();

/** Makes each replacement of a file tool, which may be confined to the project, use Pi's tool for an own file. */
export const routeOwnFiles = (Pi: Pi, spec: SessionSpec, extensions: ReadonlyArray<Extension>): void => {
  const factories = [Pi.createReadToolDefinition, Pi.createWriteToolDefinition, Pi.createEditToolDefinition];
  for (const createDefinition of factories) {
    const builtIn = createDefinition(spec.cwd) as ToolDefinition; // Pi's generic parameters are invariant
    for (const tool of extensions.flatMap(({ tools }) => tools.get(builtIn.name) ?? [])) {
      const replacement = tool.definition;
      if (builtIn.name === "edit" && listParameterNames(replacement) !== listParameterNames(builtIn)) continue;
      tool.definition = {
        ...replacement,
        execute: (toolCallId, input, ...rest) =>
          (findOwnFile(spec, builtIn.name, input as object) ? builtIn : replacement).execute(
            toolCallId,
            input,
            ...rest,
          ),
      };
    }
  }
};
