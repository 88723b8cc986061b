import * as Predicate from "effect/Predicate";
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import * as Struct from "effect/Struct";
import { decodeFileValue } from "../Decode.ts";
import type { BadFile } from "../Errors.ts";
import { maskComments, parseJson, toJsonSchema } from "../Json.ts";
import { foldName } from "../roles/Dialects.ts";
import { ModelName } from "../roles/Role.ts";
import { RoleFields } from "../roles/RoleFields.ts";
import { defineOptionalKey, RepoSearchSettings, SubagentSettings } from "./Settings.ts";

/** The schema of one file, with `roleSchema` for each role. It is the encoded side, so it fills in no default. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- the type `ConfigFile` is inferred from it
const makeFileSchema = <S extends Schema.Top>(roleSchema: S) => {
  const subagents = Schema.Struct({
    ...SubagentSettings.fields,
    roles: defineOptionalKey(Schema.Record(Schema.String, roleSchema), { description: "Custom roles, by name" }),
    roleModels: defineOptionalKey(Schema.Record(Schema.String, ModelName), {
      description: "The model of a role, by its name",
    }),
  });
  return Schema.toEncoded(
    Schema.Struct({
      subagents: defineOptionalKey(subagents, { description: "Settings of every subagent" }),
      repoSearch: defineOptionalKey(RepoSearchSettings, { description: "Settings of repo_search" }),
    }),
  );
};

/** Our keys of `ming-core.json`. A role's fields are validated when roles load, so that an invalid role fails alone. */
const ConfigFile = makeFileSchema(Schema.Record(Schema.String, Schema.Unknown));
export type ConfigFile = typeof ConfigFile.Type;

/** For editors, with the fields of a role. Other top-level keys belong to other software, and are allowed. */
export const getConfigJsonSchema = (): object => ({
  $schema: "http://json-schema.org/draft-07/schema#",
  title: "ming-core.json",
  allowComments: true,
  allowTrailingCommas: true,
  ...toJsonSchema(makeFileSchema(RoleFields.mapFields(Struct.omit(["name"])))),
  additionalProperties: true,
});

export const parseConfig = (file: string, text: string): Result.Result<ConfigFile, BadFile> =>
  Result.flatMap(parseJson(file, text), (json) => {
    // Another spelling of one of our keys is kept, so that it is reported.
    const isOwnKey = (key: string): boolean => ["subagents", "reposearch"].includes(foldName(key));
    const ownKeys = Predicate.isObject(json) ? Struct.pick(json, Object.keys(json).filter(isOwnKey)) : json;
    return decodeFileValue(ConfigFile, ownKeys, { file });
  });

/** Parses `repo-search-subagent.json`, whose content is now the key `repoSearch`. */
export const parseLegacyConfig = (file: string, text: string): Result.Result<ConfigFile, BadFile> =>
  parseJson(file, text).pipe(
    Result.flatMap((json) => decodeFileValue(RepoSearchSettings, json, { file })),
    Result.map((repoSearch) => ({ repoSearch })),
  );

/** Adds `repoSearch` as the last key of `text`, a valid file without that key. Comments and formatting are preserved. */
export const appendRepoSearch = (text: string, repoSearch: ConfigFile["repoSearch"]): string => {
  const maskedText = maskComments(text);
  const closingBraceIndex = maskedText.lastIndexOf("}");
  const members = maskedText.slice(0, closingBraceIndex).trimEnd();
  const separator = members.endsWith("{") || members.endsWith(",") ? "" : ",";
  const trailingComments = text.slice(members.length, closingBraceIndex).trimEnd();
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const newMember = JSON.stringify({ repoSearch }, null, 2).slice(1, -1).replaceAll("\n", newline);
  return text.slice(0, members.length) + separator + trailingComments + newMember + text.slice(closingBraceIndex);
};
