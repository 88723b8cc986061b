// The package's export: the event types for other extensions, and the program for those who embed it.
import { join } from "node:path";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as App from "../layers/App.ts";
import { Batches } from "../services/Batches.ts";
import { Board } from "../services/Board.ts";
import { Capabilities } from "../services/Capabilities.ts";
import { Retention } from "../services/Retention.ts";
import { RunStore } from "../services/RunStore.ts";
import { Subagents } from "../services/Subagents.ts";
import type { UserCallbacks } from "../services/UserInterface.ts";
import type { Refused } from "./domain/Errors.ts";
import type { ProjectOptions } from "./platform/PiLocator.ts";

export { Batches, Board, Capabilities, Retention, RunStore, Subagents };
export type { Job } from "../services/Subagents.ts";
export { Batch } from "./domain/Batch.ts";
export type { ClaimedTask } from "./domain/tools/ToolSchemas.ts";
export { BadFile, type CallError, Refused, WorkerFailed } from "./domain/Errors.ts";
export type * from "./domain/Events.ts";
export { formatBatch, formatResult } from "./domain/format/Result.ts";
export type { Answer, Dialog, Level } from "./domain/WorkerProtocol.ts";
export type { SpawnRequest as Request } from "./domain/SpawnRequest.ts";
export { type LiveRun, RunResult as Result, Run } from "./domain/Run.ts";

export interface Options extends UserCallbacks, ProjectOptions {}

export type Services = Subagents | Batches | Board | Capabilities | RunStore | Retention;

/** The other services stay private. They include the file logger, which would capture the embedder's own logs. */
const pickPublicServices = Context.pick(Subagents, Batches, Board, Capabilities, RunStore, Retention);

/** Closing its scope cancels the running subagents and stops their workers. */
export const layer = (options: Options = {}): Layer.Layer<Services, Refused> => {
  const appLayer = App.makeStandaloneLayer(join(import.meta.dirname, ".."), options, options);
  return Layer.effectContext(Effect.map(Layer.build(appLayer), pickPublicServices));
};
