// Runs one scripted turn in a spare worker, so that V8 compiles a turn's code while the parent's model is writing.
// The session loads no extension and has no provider: its replies come from this file.
import { devNull } from "node:os";
import { join } from "node:path";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import type { SessionHandlers } from "../../services/WorkerPool.ts";
import type { RelayEvent, RelayRequest, SessionSpec } from "../../src/domain/WorkerProtocol.ts";
import { makeEmptyMessage } from "../../src/shared/Messages.ts";
import { IDLE_MODEL } from "../../src/shared/WorkerLaunch.ts";
import type { WorkerEntry } from "./WorkerRegistry.ts";
import { STREAM_OPTIONS } from "./WorkerSession.ts";

export interface WarmUpOptions {
  readonly cwd: string;
  readonly packageDir: string;
  readonly skills: ReadonlyArray<string>;
}

const WARM_UP_ID = "warm-up";

const buildSpec = ({ cwd, skills }: WarmUpOptions): SessionSpec => ({
  subagentId: WARM_UP_ID,
  piSessionId: WARM_UP_ID,
  roleCacheKey: WARM_UP_ID,
  cwd,
  projectDirectory: cwd,
  isProjectTrusted: false,
  transcriptPath: devNull,
  history: { _tag: "Empty" },
  model: { ...IDLE_MODEL, relayed: true, definition: IDLE_MODEL },
  systemPrompt: WARM_UP_ID,
  inherit: true,
  contextFiles: false,
  tools: ["read"],
  callableTools: [],
  deniedTools: [],
  extensions: [],
  skills,
  flags: [],
  hasUI: false,
  ignoreGuard: false,
  limits: {},
});

/** A call that reads `path`, and then a report. */
const buildReply = (path: string, { context }: RelayRequest): RelayEvent => {
  const isAnswered = context.messages.some(({ role }) => role === "toolResult");
  const reason = isAnswered ? "stop" : "toolUse";
  const content: AssistantMessage["content"] = isAnswered
    ? [{ type: "text", text: "Done." }]
    : [{ type: "toolCall", id: WARM_UP_ID, name: "read", arguments: { path } }];
  const message = { ...makeEmptyMessage(IDLE_MODEL), content, stopReason: reason } as const;
  return { _tag: "Streamed", event: { type: "done", reason, message } };
};

const makeHandlers = ({ packageDir }: WarmUpOptions): SessionHandlers => ({
  ask: () => Effect.succeed(null),
  tell: () => Effect.void,
  listClaimedPaths: Effect.succeed([]),
  prepareCall: Effect.void,
  beginCall: () => Effect.void,
  endCall: () => Effect.undefined,
  admitRequest: () => Effect.succeed({ _tag: "Admitted", modelIndex: 0 }),
  relayModelRequest: (request) => Stream.succeed(buildReply(join(packageDir, "package.json"), request)),
});

export const warmUpWorker = Effect.fnUntraced(
  function* ({ client, sessions }: WorkerEntry, options: WarmUpOptions) {
    sessions.set(WARM_UP_ID, makeHandlers(options));
    const request = { subagentId: WARM_UP_ID, prompt: WARM_UP_ID, spec: buildSpec(options) };
    yield* Stream.runDrain(client.RunTurn(request, STREAM_OPTIONS));
    yield* client.CloseSession({ subagentId: WARM_UP_ID });
    sessions.delete(WARM_UP_ID);
  },
  Effect.ignore({ log: "Debug", message: "A spare worker could not be warmed up" }),
);
