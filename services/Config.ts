import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { BadFile } from "../src/domain/Errors.ts";
import type { Settings } from "../src/domain/config/Settings.ts";

/** Reads `ming-core.json`. An edit shows in the next call; while nothing changed, the same object is returned. */
export class Config extends Context.Service<
  Config,
  {
    /** The project's file is read only if `trusted`. */
    readonly loadSettings: (trusted: boolean) => Effect.Effect<Settings, BadFile>;
    /** The project's configuration files that exist. Nothing in them is read. */
    readonly listProjectFiles: Effect.Effect<ReadonlyArray<string>>;
  }
>()("ming/Config") {}
