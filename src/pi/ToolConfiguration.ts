// Reads the parts of the configuration that change the tool declarations. No worker starts.
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import * as App from "../../layers/App.ts";
import { Config } from "../../services/Config.ts";
import { Roles } from "../../services/Roles.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { Trust } from "../../services/Trust.ts";
import type { PiTrust } from "../domain/Parent.ts";
import { describeRoles } from "../domain/roles/RoleList.ts";
import type { ToolName } from "../shared/ToolNames.ts";
import type { SessionEnvironment } from "./SessionEnvironment.ts";

const loadSettings = Effect.fnUntraced(function* (piTrust: PiTrust) {
  const trust = yield* Trust;
  const config = yield* Config;
  const { trusted } = yield* trust.decideTrust(piTrust);
  return { trusted, settings: yield* config.loadSettings(trusted) };
});

const loadRoleList = Effect.fnUntraced(function* (piTrust: PiTrust) {
  const roles = yield* Roles;
  const { settings, trusted } = yield* loadSettings(piTrust);
  const { entries } = yield* roles.loadCatalog(settings, trusted);
  return describeRoles(entries.flatMap(({ role }) => (Result.isSuccess(role) ? [role.success] : [])));
});

const runWithRules = <A, E>(
  effect: Effect.Effect<A, E, App.RulesServices>,
  paths: RuntimePaths["Service"],
): Promise<A> =>
  effect.pipe(
    Effect.tapCause((cause) => Effect.logWarning("Failed to read the tool configuration", cause)),
    Effect.provide(App.rulesLayer),
    Effect.provideService(RuntimePaths, paths),
    Effect.runPromise,
  );

export const readEnabledTools = ({ paths, trust }: SessionEnvironment): Promise<ReadonlyArray<ToolName>> =>
  runWithRules(
    Effect.map(loadSettings(trust), ({ settings }) => settings.tools),
    paths,
  );

/** The role list for the tool description. */
export const readRoleList = ({ paths, trust }: SessionEnvironment): Promise<string> =>
  runWithRules(loadRoleList(trust), paths);
