// Reads the `permission` field, in the forms of OpenCode 1, OpenCode 2 and Claude Code.
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { isRecord } from "../../shared/BlankValues.ts";
import { decodeFileValue, makeKeyError, type SourceLocation } from "../Decode.ts";
import type { BadFile } from "../Errors.ts";
import { Action, type PermissionRule } from "../permissions/Permission.ts";
import { PERMISSION_GROUPS } from "./Dialects.ts";
import { normalizeToolName, parseToolList, toPattern, toRule } from "./ToolList.ts";

const ToolList = Schema.optionalKey(Schema.Union([Schema.Array(Schema.String), Schema.String]));

/** `{ bash: { "git *": allow }, edit: deny }` */
const RuleMap = Schema.Record(Schema.String, Schema.Union([Action, Schema.Record(Schema.String, Action)]));
/** `[{ action: shell, resource: "git *", effect: allow }]` */
const RuleArray = Schema.Array(
  Schema.Struct({ action: Schema.String, resource: Schema.optionalKey(Schema.String), effect: Action }),
);
/** `{ allow: ["Bash(git:*)"], deny: [Edit] }` */
const ActionLists = Schema.Struct({ allow: ToolList, ask: ToolList, deny: ToolList });

type Rules = Result.Result<Array<PermissionRule>, BadFile>;

const makeRule = (key: string, pattern: string, action: Action): PermissionRule => {
  const name = normalizeToolName(key);
  const group = PERMISSION_GROUPS.get(name) ?? [name];
  // A denial also covers what the name means in a tool list.
  return { tools: action === "deny" ? [...new Set([name, ...group])] : group, pattern: toPattern(pattern), action };
};

const flattenRuleMap = (map: typeof RuleMap.Type): Array<PermissionRule> =>
  Object.entries(map).flatMap(([key, value]) => {
    if (typeof value === "string") return [makeRule(key, "*", value)];
    // pi-permission-system nests the rules of whole tools under these keys.
    if (key === "tools" || key === "special") return flattenRuleMap(value);
    return Object.entries(value).map(([pattern, action]) => makeRule(key, pattern, action));
  });

/** In these lists `deny` overrides `ask`, which overrides `allow`. */
const flattenActionLists = (lists: typeof ActionLists.Type, location: SourceLocation): Rules =>
  Result.all(
    Action.literals.map((action) =>
      Result.mapBoth(parseToolList(lists[action] ?? "", { isStrict: true }), {
        onSuccess: (entries) => entries.map((entry) => toRule(entry, action)),
        onFailure: (problem) =>
          makeKeyError(location, { path: ["permission", action], problem, fix: 'Write rules such as "Bash(git:*)".' }),
      }),
    ),
  ).pipe(Result.map((rules) => rules.flat()));

/** Returns the rules in ascending order of priority. */
export const parsePermissionBlock = (block: unknown, location: SourceLocation): Rules => {
  const decodeBlock = <A>(schema: Schema.Decoder<A>): Result.Result<A, BadFile> =>
    Result.map(
      decodeFileValue(Schema.Struct({ permission: schema }), { permission: block }, location),
      ({ permission }) => permission,
    );
  if (block === undefined) return Result.succeed([]);
  if (Array.isArray(block)) {
    return Result.map(decodeBlock(RuleArray), (rules) =>
      rules.map(({ action, resource = "*", effect }) => makeRule(action, resource, effect)),
    );
  }
  if (!isRecord(block)) return Result.map(decodeBlock(Action), (action) => [makeRule("*", "*", action)]);
  return Action.literals.some((action) => action in block)
    ? Result.flatMap(decodeBlock(ActionLists), (lists) => flattenActionLists(lists, location))
    : Result.map(decodeBlock(RuleMap), flattenRuleMap);
};
