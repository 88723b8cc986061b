import * as Result from "effect/Result";
import type { Catalog, CatalogEntry } from "../../services/Roles.ts";
import type { RoleDefinition } from "../../src/domain/roles/AgentFile.ts";
import { makeKeyError, quoteValue } from "../../src/domain/Decode.ts";
import { BadFile, refuse } from "../../src/domain/Errors.ts";
import { findClosestMatches } from "../../src/shared/ClosestMatches.ts";
import { ROLE_EQUIVALENTS } from "../../src/domain/roles/Dialects.ts";
import { normalizeRoleName } from "../../src/domain/roles/Role.ts";
import type { Settings } from "../../src/domain/config/Settings.ts";
import { resolveRealPath } from "../../src/shared/Paths.ts";

type Source = ReadonlyArray<RoleDefinition>;

/** Keeps one definition for each name. A duplicate makes that role an error, unless it is a symlink to the first. */
const deduplicateByName = (source: Source): Iterable<RoleDefinition> => {
  const byName = new Map<string, RoleDefinition>();
  for (const definition of source) {
    const { name, file } = definition;
    const first = byName.get(name);
    if (first === undefined) byName.set(name, definition);
    else if (first.file === file || resolveRealPath(first.file) !== resolveRealPath(file)) {
      const problem = `The role "${name}" is defined again in ${file}.`;
      const error = new BadFile({ file: first.file, problem, fix: "Rename or remove one of the two." });
      byName.set(name, { ...first, role: Result.fail(error) });
    }
  }
  return byName.values();
};

/** Selects the definition of each name. `sources` are in ascending order of priority. */
export const makeCatalog = (
  builtIns: Source,
  sources: ReadonlyArray<Source>,
  roleModels: Settings["roleModels"],
): Result.Result<Catalog, BadFile> => {
  const builtInsByName = new Map(builtIns.map((definition) => [definition.name, definition]));
  const selections = new Map<string, { readonly winner: RoleDefinition; readonly shadowed: ReadonlyArray<string> }>();
  for (const definition of [builtIns, ...sources].flatMap((source) => [...deduplicateByName(source)])) {
    const previous = selections.get(definition.name);
    const isForeign = definition.isClaudeFormat || definition.origin === "package";
    const keepsBuiltIn = previous !== undefined && isForeign && builtInsByName.has(definition.name);
    const [winner, loser] = keepsBuiltIn ? [previous.winner, definition] : [definition, previous?.winner];
    selections.set(definition.name, { winner, shadowed: previous && loser ? [...previous.shadowed, loser.file] : [] });
  }

  const entries: Array<CatalogEntry> = [];
  for (const { winner, shadowed } of selections.values()) {
    const { name, origin, file, role } = winner;
    if (role !== "hidden") entries.push({ name, origin, file, role, shadowed });
  }
  const suggestNames = (name: string, count: number): string =>
    findClosestMatches(
      name,
      entries.map((entry) => entry.name),
      count,
    ).join(", ");

  for (const [name, { file }] of roleModels) {
    if (selections.has(name)) continue;
    const fix = `Did you mean "${suggestNames(name, 1)}"? Correct it or remove it.`;
    return Result.fail(
      makeKeyError({ file }, { path: ["subagents", "roleModels", name], problem: "names no role.", fix }),
    );
  }

  return Result.succeed({
    entries,
    find: (requestedName) => {
      const name = normalizeRoleName(requestedName);
      const winner = selections.get(name)?.winner;
      if (winner !== undefined && winner.role !== "hidden") return winner.role;
      const problem = winner
        ? `The role "${name}" is turned off in ${winner.file}.`
        : `There is no role ${quoteValue(requestedName)}.`;
      const equivalent = entries.find((entry) => entry.name === ROLE_EQUIVALENTS.get(name));
      if (equivalent && !winner) return refuse(problem, `Use "${equivalent.name}", which does the same work.`);
      return refuse(problem, `The nearest are: ${suggestNames(name, 5)}.`);
    },
    builtIn: (name) => {
      const role = builtInsByName.get(name)?.role;
      if (role === undefined || role === "hidden")
        throw new Error(`The built-in role ${name} is missing. Install the package again.`);
      return Result.getOrThrow(role);
    },
  });
};
