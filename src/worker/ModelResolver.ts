// Keeps a worker's providers up to date with models.json. Pi itself detects changes to auth.json.
import { join } from "node:path";
import type { ModelRuntime } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import { statPath } from "../shared/Paths.ts";
import { callPi, type WorkerContext } from "./WorkerContext.ts";

export const makeModelResolver = (
  runtime: ModelRuntime,
  agentDir: string,
): WorkerContext["Service"]["resolveModel"] => {
  const getChangeTime = (): number | undefined => statPath(join(agentDir, "models.json"))?.ctimeMs;
  let loadedChangeTime = getChangeTime();
  return Effect.fnUntraced(function* (model) {
    const changeTime = getChangeTime();
    if (changeTime !== loadedChangeTime || !runtime.hasConfiguredAuth(model.provider)) {
      yield* callPi(() => runtime.refresh({ allowNetwork: false }));
      loadedChangeTime = changeTime;
    }
    // The parent's copy may predate an edit, and a provider's new key must not be sent to its old URL.
    return { ...model, baseUrl: runtime.getModel(model.provider, model.id)?.baseUrl ?? model.baseUrl };
  });
};
