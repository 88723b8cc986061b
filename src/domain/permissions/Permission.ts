// A role's rules on single tool calls, and their evaluation.
import * as Schema from "effect/Schema";
import { matchesWildcard } from "../../shared/Text.ts";
import { SHELL_TOOLS, WRITE_TOOLS } from "../../shared/ToolNames.ts";

/** The tools whose command or path a pattern is matched against. */
export const PATTERN_TOOLS: ReadonlyArray<string> = ["read", ...WRITE_TOOLS, ...SHELL_TOOLS];

/** In ascending order of strictness. */
export const Action = Schema.Literals(["allow", "ask", "deny"]);
export type Action = typeof Action.Type;

export const PermissionRule = Schema.Struct({
  /** Tool names or patterns. */
  tools: Schema.Array(Schema.String),
  /** A command or path pattern. Without one, the rule matches every call. */
  pattern: Schema.optional(Schema.String),
  /** Whether a path pattern has the syntax of `.gitignore`. Otherwise `*` also matches `/`. */
  isGitignore: Schema.optional(Schema.Boolean),
  action: Action,
});
export type PermissionRule = typeof PermissionRule.Type;

/** Independent rule lists. In each the last matching rule applies, and among them the strictest. */
export const Permissions = Schema.Array(Schema.Array(PermissionRule));
export type Permissions = typeof Permissions.Type;

export const SessionPermissions = Schema.Struct({
  rules: Permissions,
  /** The real paths of the project, and of its copy in the subagent's worktree. Path patterns start from them. */
  roots: Schema.Array(Schema.String),
});
export type SessionPermissions = typeof SessionPermissions.Type;

export type PatternRule = PermissionRule & { readonly pattern: string };
export type PatternMatcher = (rule: PatternRule) => boolean;

export const hasPattern = (rule: PermissionRule): rule is PatternRule => rule.pattern !== undefined;

export const selectRules = (permissions: Permissions, tool: string): Permissions =>
  permissions.map((rules) => rules.filter(({ tools }) => tools.some((pattern) => matchesWildcard(pattern, tool))));

/** The `deny` rule among `rules`, or else the `ask` rule. Undefined if all of them allow. */
export const findStrictestRule = (rules: ReadonlyArray<PermissionRule | undefined>): PermissionRule | undefined =>
  rules.find((rule) => rule?.action === "deny") ?? rules.find((rule) => rule?.action === "ask");

const findLastMatches = (permissions: Permissions, matches: PatternMatcher): Array<PermissionRule | undefined> =>
  permissions.map((rules) => rules.findLast((rule) => !hasPattern(rule) || matches(rule)));

/** The rule that restricts a command or path. Undefined if it is allowed. */
export const findRestriction = (permissions: Permissions, matches: PatternMatcher): PermissionRule | undefined =>
  findStrictestRule(findLastMatches(permissions, matches));

/** Like `findRestriction`, for another spelling of the same subject, to which only rules with a pattern apply. */
export const findPatternRestriction = (permissions: Permissions, matches: PatternMatcher): PermissionRule | undefined =>
  findStrictestRule(findLastMatches(permissions, matches).filter((rule) => rule && hasPattern(rule)));

/** The strictest rule that could apply to a call whose command or path is unknown. */
export const findWorstCaseRestriction = (permissions: Permissions): PermissionRule | undefined =>
  findStrictestRule(permissions.flatMap(listEffectiveRules));

/** A rule without a pattern overrides all rules before it. */
const listEffectiveRules = (rules: ReadonlyArray<PermissionRule>): ReadonlyArray<PermissionRule> =>
  rules.slice(
    Math.max(
      0,
      rules.findLastIndex((rule) => !hasPattern(rule)),
    ),
  );

/** Whether no call can pass. `permissions` are the rules of one tool. */
export const deniesEveryCall = (permissions: Permissions): boolean =>
  permissions
    .map(listEffectiveRules)
    .some((rules) => rules.some((rule) => !hasPattern(rule)) && rules.every(({ action }) => action === "deny"));

/** Such as `deny bash(git push *)`. */
export const formatRule = ({ action, tools, pattern }: PermissionRule): string =>
  `${action} ${tools.join("|")}${pattern === undefined ? "" : `(${pattern})`}`;
