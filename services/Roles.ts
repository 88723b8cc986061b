import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Result from "effect/Result";
import type { BadFile, Refused } from "../src/domain/Errors.ts";
import type { Role } from "../src/domain/roles/Role.ts";
import type { Settings } from "../src/domain/config/Settings.ts";

/** The highest-priority definition of a name. If it is invalid, `role` is an error: there is no fallback. */
export interface CatalogEntry {
  readonly name: string;
  readonly origin: Role["origin"];
  readonly file: string;
  readonly role: Result.Result<Role, BadFile>;
  /** Files with lower-priority definitions of the same name. */
  readonly shadowed: ReadonlyArray<string>;
}

export interface Catalog {
  /** Without roles that are hidden by `enabled: false`. */
  readonly entries: ReadonlyArray<CatalogEntry>;
  /** Takes any spelling of a name. An unknown one is refused with the closest matches. */
  readonly find: (name: string) => Result.Result<Role, BadFile | Refused>;
  /** The built-in role of that name, whatever replaces or hides it. */
  readonly builtIn: (name: "explore" | "researcher") => Role;
}

/** Finds roles in every source. An edit shows in the next call; files that did not change are not read again. */
export class Roles extends Context.Service<
  Roles,
  {
    /** The project's directories are read only if `trusted`. Fails for a `roleModels` entry that names no role. */
    readonly loadCatalog: (settings: Settings, trusted: boolean) => Effect.Effect<Catalog, BadFile>;
    /** The project's agent and memory directories that exist. Nothing in them is read. */
    readonly listProjectDirectories: Effect.Effect<ReadonlyArray<string>>;
  }
>()("ming/Roles") {}
