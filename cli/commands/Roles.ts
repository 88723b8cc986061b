import * as Command from "effect/cli/Command";
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import { Capabilities, type PolicyContext } from "../../services/Capabilities.ts";
import type { CatalogEntry } from "../../services/Roles.ts";
import { formatRule } from "../../src/domain/permissions/Permission.ts";
import { formatModelName } from "../../src/domain/policy/Models.ts";
import { escapeControlCharacters, truncateLine } from "../../src/shared/Text.ts";
import { makeOptionalArgument, projectFlags } from "../Flags.ts";
import { makeAppLayer } from "../Layers.ts";
import { formatTable, printError, printJson, printText } from "../Output.ts";

interface RoleSummary extends Pick<CatalogEntry, "name" | "file" | "shadowed"> {
  readonly source: string;
  readonly capability?: string;
  readonly description?: string;
  readonly error?: string;
}

const summarizeRole = ({ name, origin, file, role, shadowed }: CatalogEntry): RoleSummary => ({
  name,
  source: origin,
  file,
  shadowed,
  ...Result.match(role, {
    onSuccess: ({ capability, description }) => ({ capability, description }),
    onFailure: ({ message }) => ({ error: message }),
  }),
});

const formatRoleList = (roles: ReadonlyArray<RoleSummary>): string =>
  formatTable(
    roles.map((role) => [
      truncateLine(role.name, 100),
      role.source,
      role.capability ?? "broken",
      role.error === undefined ? truncateLine(role.description ?? "", 80) : truncateLine(role.error, 1000),
    ]),
    { header: ["NAME", "SOURCE", "CAPABILITY", "DESCRIPTION"] },
  );

/** The fields of the execution profile are undefined, and `error` is set, if the role cannot start. */
const resolveRoleDetails = Effect.fnUntraced(function* (policy: PolicyContext, name: string) {
  const capabilities = yield* Capabilities;
  const role = yield* Effect.fromResult(policy.catalog.find(name));
  const resolved = yield* Effect.result(capabilities.resolve(policy, { role: role.name }));
  const profile = Result.getOrUndefined(resolved);
  return {
    name: role.name,
    description: role.description,
    source: role.origin,
    file: role.file,
    shadowed: policy.catalog.entries.find((entry) => entry.name === role.name)?.shadowed ?? [],
    capability: role.capability,
    tools: profile?.tools,
    permissions: role.permissions.flat().map(formatRule),
    model: profile && formatModelName(profile.model),
    thinking: profile?.thinking,
    resources: role.resources,
    extensions: profile?.extensions,
    skills: profile?.skills,
    preloadedSkills: role.skills,
    memory: role.memory,
    background: role.background,
    contextFiles: role.contextFiles,
    repoSearchGuard: role.repoSearchGuard,
    worktree: role.worktree,
    writeScope: role.writeScope,
    outputs: role.outputs,
    limits: profile?.limits ?? role.limits,
    ignoredFields: role.ignoredFields,
    notes: profile?.notes ?? [],
    error: Result.isFailure(resolved) ? resolved.failure.message : undefined,
  };
});

const formatRoleDetails = (role: Effect.Success<ReturnType<typeof resolveRoleDetails>>): string => {
  const fields: ReadonlyArray<readonly [label: string, lines: string | ReadonlyArray<string> | undefined]> = [
    ["Role", role.name],
    ["Description", truncateLine(role.description, 1000)],
    ["Source", `${role.source}, ${role.file}`],
    ["Overrides", role.shadowed],
    ["Capability", role.capability],
    ["Tools", role.tools && (role.tools.join(", ") || "none")],
    ["Permissions", role.permissions],
    ["Model", role.model],
    ["Thinking", role.model && (role.thinking ?? "none, as the model does not reason")],
    ["Resources", role.resources],
    ["Extensions", role.extensions],
    ["Skills", role.skills],
    ["Preloaded skills", role.preloadedSkills],
    ["Memory", role.memory],
    ["Starts in", role.background ? "the background" : undefined],
    ["Context files", role.contextFiles ? "read" : "not read"],
    ["Ignored files", role.repoSearchGuard ? "hidden" : "readable"],
    ["Works in", role.worktree ? "a separate worktree" : undefined],
    ["Write scope", role.writeScope === "none" ? "only its outputs" : undefined],
    ["Outputs", role.outputs.map((output) => `${output.name}${output.required ? " (required)" : ""}`)],
    ["Limits", Object.entries(role.limits).flatMap(([key, value]) => (value === undefined ? [] : `${key} ${value}`))],
    ["Ignored fields", role.ignoredFields.join(", ")],
    ["Notes", role.notes],
    ["Cannot start", role.error],
  ];
  return formatTable(
    fields.flatMap(([label, lines]) =>
      [lines || []].flat().map((line, index) => [index === 0 ? `${label}:` : "", escapeControlCharacters(line)]),
    ),
  );
};

export const rolesCommand = Command.make(
  "roles",
  { name: makeOptionalArgument("NAME", "Show the effective tools and model of this role"), project: projectFlags },
  Effect.fnUntraced(function* ({ name, project: { json } }) {
    const capabilities = yield* Capabilities;
    const policy = yield* capabilities.rules(false);
    for (const note of [policy.verdict.note ?? [], policy.settings.notes].flat())
      yield* printError(`Note: ${escapeControlCharacters(note)}`);
    if (name === undefined) {
      const roles = policy.catalog.entries.map(summarizeRole);
      return yield* json ? printJson(roles) : printText(formatRoleList(roles));
    }
    const details = yield* resolveRoleDetails(policy, name);
    yield* json ? printJson(details) : printText(formatRoleDetails(details));
  }),
).pipe(
  Command.provide(({ project }) => makeAppLayer(project)),
  Command.withDescription("List the roles, or show the effective settings of one"),
  Command.withExamples([{ command: "ming roles" }, { command: "ming roles review --json" }]),
);
