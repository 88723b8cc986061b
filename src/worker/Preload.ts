// Imports the modules that a spare worker's first session needs, while the parent's model is still writing its call.
import type { Api, Model } from "@earendil-works/pi-ai";
import * as Effect from "effect/Effect";
import type { PreloadOptions } from "../domain/WorkerProtocol.ts";
import { IDLE_MODEL } from "../shared/WorkerLaunch.ts";
import { loadResources } from "./PiSession.ts";
import { callPi, WorkerContext } from "./WorkerContext.ts";

/** The APIs whose clients use nothing but the `fetch` option. Others may open a socket, or look up a cloud login. */
const FETCH_ONLY_APIS: ReadonlyArray<Api> = ["anthropic-messages", "openai-completions", "openai-responses"];

const fetchEmptyStream = (): Promise<Response> => fetch("data:text/event-stream,");

const rejectPayload = (): never => {
  throw new Error("A preload sends no request.");
};

/** Pi imports an API's client library on its first request, so this starts one that does not leave the process. */
const importApiClient = Effect.fnUntraced(function* (api: Api) {
  const { PiAi } = yield* WorkerContext;
  const transport = FETCH_ONLY_APIS.includes(api)
    ? { fetch: fetchEmptyStream, maxRetries: 0 }
    : { signal: AbortSignal.abort(), onPayload: rejectPayload };
  yield* callPi(() => PiAi.completeSimple({ ...IDLE_MODEL, api }, { messages: [] }, { apiKey: "none", ...transport }));
});

export const preloadModules = Effect.fnUntraced(
  function* ({ model, extensions, cwd }: PreloadOptions) {
    // Pi caches an extension's module for later sessions in the same directory.
    yield* loadResources({ cwd, extensions, flags: [], isOptional: () => true }, {});
    // `definition` is the parent's `Model` object.
    if (model?.relayed === false) yield* importApiClient((model.definition as Model<Api>).api);
  },
  Effect.ignore({ log: "Warn", message: "A spare worker could not preload its modules" }),
);
