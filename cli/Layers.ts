// The application layers, configured for this process.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as App from "../layers/App.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import type { UserCallbacks } from "../services/UserInterface.ts";
import type { Refused } from "../src/domain/Errors.ts";
import { type ProjectOptions, resolveRuntimePaths } from "../src/platform/PiLocator.ts";

/** The bundle is in dist/. */
export const packageDirectory = join(import.meta.dirname, "..");

export type AppServices = App.Services | RuntimePaths;

export const makeAppLayer = (project: ProjectOptions, user: UserCallbacks = {}): Layer.Layer<AppServices, Refused> =>
  App.makeStandaloneLayer(packageDirectory, project, user);

/** Stored runs only, which need no Pi. */
export const storeLayer: Layer.Layer<App.StoreServices, Refused> = Layer.provide(
  App.storeLayer,
  Layer.effect(
    RuntimePaths,
    Effect.suspend(() => Effect.fromResult(resolveRuntimePaths(packageDirectory, [], {}))),
  ),
);
