import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import * as SchemaAST from "effect/SchemaAST";
import { normalizeRoleName } from "../roles/Role.ts";
import type { ConfigFile } from "./ConfigFile.ts";
import { type Settings, SubagentSettings } from "./Settings.ts";

export interface ConfigSource {
  readonly file: string;
  readonly origin: "user" | "project";
  readonly content: ConfigFile;
}

type Section = Readonly<Record<string, unknown>>;

const isUserOnly = SchemaAST.resolveAt<boolean>("userOnly");

/** Overrides `base` with the keys of one file. A section is merged key by key; any other value is replaced. */
export const applyConfig = (base: Settings, { file, origin, content }: ConfigSource): Settings => {
  const notes = [...base.notes];

  const mergeSection = (ast: SchemaAST.Objects, path: string, baseValues: Section, overrides: Section): Section => {
    const merged = { ...baseValues };
    for (const { name, type } of ast.propertySignatures) {
      const key = String(name);
      const [baseValue, override] = [baseValues[key], overrides[key]];
      if (override === undefined) continue;
      if (origin === "project" && isUserOnly(type)) {
        notes.push(`${file}: ${path}.${key} is ignored, because it counts only in the user's own ming-core.json.`);
      } else if (SchemaAST.isObjects(type) && Predicate.isObject(baseValue) && Predicate.isObject(override)) {
        merged[key] = mergeSection(type, `${path}.${key}`, baseValue, override);
      } else {
        merged[key] = override;
      }
    }
    return merged;
  };

  const { roles = {}, roleModels = {}, ...overrides } = content.subagents ?? {};
  const merged = mergeSection(SubagentSettings.ast, "subagents", { ...base }, overrides);
  return {
    ...Schema.decodeSync(SubagentSettings)(merged),
    roles: [...base.roles, ...Object.entries(roles).map(([name, fields]) => ({ name, file, origin, fields }))],
    roleModels: new Map([
      ...base.roleModels,
      ...Object.entries(roleModels).map(
        ([name, model]) => [normalizeRoleName(name), { model: model.trim(), file }] as const,
      ),
    ]),
    repoSearch: { ...base.repoSearch, ...content.repoSearch },
    notes,
  };
};
