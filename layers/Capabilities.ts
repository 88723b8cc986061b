import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Result from "effect/Result";
import { Capabilities, type PolicyContext } from "../services/Capabilities.ts";
import { Config } from "../services/Config.ts";
import { ParentSession } from "../services/ParentSession.ts";
import { Roles } from "../services/Roles.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { Trust } from "../services/Trust.ts";
import { UserInterface } from "../services/UserInterface.ts";
import { type BadFile, Refused } from "../src/domain/Errors.ts";
import {
  checkProfileAllowed,
  resolveModel,
  resolveProfile,
  restrictToBuiltIn,
} from "../src/domain/policy/ExecutionProfile.ts";
import { resolveToolAliases } from "../src/domain/policy/ToolAliases.ts";
import type { Role } from "../src/domain/roles/Role.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import { makeContextLoader } from "./roles/RoleContext.ts";

const selectRole = (
  { catalog, verdict }: PolicyContext,
  request: Omit<SpawnRequest, "prompt">,
): Result.Result<Role, BadFile | Refused> => {
  if (request.purpose === undefined) {
    return Result.mapError(catalog.find(request.role ?? "explore"), (error) =>
      error._tag === "Refused" && verdict.note
        ? new Refused({ problem: error.problem, fix: `${error.fix} ${verdict.note}` })
        : error,
    );
  }
  const builtIn = catalog.builtIn(request.purpose._tag === "Search" ? "explore" : "researcher");
  const replacement = catalog.entries.find(({ name }) => name === builtIn.name)?.role ?? Result.succeed(builtIn);
  return Result.map(replacement, (role) => restrictToBuiltIn(builtIn, role));
};

export const layer: Layer.Layer<
  Capabilities,
  never,
  Config | ParentSession | Roles | RuntimePaths | Trust | UserInterface
> = Layer.effect(
  Capabilities,
  Effect.gen(function* () {
    const config = yield* Config;
    const parentSession = yield* ParentSession;
    const roles = yield* Roles;
    const trust = yield* Trust;
    const ui = yield* UserInterface;
    const addRoleContext = makeContextLoader(yield* RuntimePaths);

    return Capabilities.of({
      rules: Effect.fnUntraced(function* (ask) {
        const parent = yield* parentSession.getParent;
        const verdict = yield* trust.decideTrust(parent.trust, ask && ui.isInteractive ? ui.ask : undefined);
        const settings = yield* config.loadSettings(verdict.trusted);
        const catalog = yield* roles.loadCatalog(settings, verdict.trusted);
        return { parent, verdict, settings, catalog };
      }),
      resolve: Effect.fnUntraced(function* (context, request) {
        const role = yield* Effect.fromResult(selectRole(context, request));
        const inputs = { role, settings: context.settings, parent: context.parent, request };
        // `getResources` can start a worker, so an unavailable model is refused first.
        yield* Effect.fromResult(resolveModel(inputs));
        const resources = yield* parentSession.getResources;
        const resolvedRole = yield* Effect.fromResult(
          addRoleContext(resolveToolAliases({ ...inputs, resources }), context, resources),
        );
        return yield* Effect.fromResult(resolveProfile({ ...inputs, role: resolvedRole, resources }));
      }),
      permit: Effect.fnUntraced(function* (profile) {
        if (!profile.writes && !profile.shell && !profile.writesFindingsPath) return;
        const parent = yield* parentSession.getParent;
        // `exceedParent` counts only in the user's own file.
        const userSettings = yield* config.loadSettings(false);
        yield* Effect.fromResult(checkProfileAllowed(profile, parent, userSettings));
      }),
    });
  }),
);
