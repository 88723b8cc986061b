// The real handlers and Pi's SDK in this process, against the scripted model.
import { join } from "node:path";
import * as PiAi from "@earendil-works/pi-ai/compat";
import * as Pi from "@earendil-works/pi-coding-agent";
import { afterAll, beforeAll, expect, it } from "@effect/vitest";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as RpcTest from "effect/rpc/RpcTest";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import { Refused } from "../../src/domain/Errors.ts";
import {
  ParentRpcs,
  PartialMessage,
  type SessionSpec,
  TurnEvent,
  WorkerRpcs,
} from "../../src/domain/WorkerProtocol.ts";
import { describeModel, relayModelRequest } from "../../src/platform/PiAdapter.ts";
import { getMessageText } from "../../src/shared/Messages.ts";
import * as RpcHandlers from "../../src/worker/RpcHandlers.ts";
import { type Fixture, makeBashReply, makeFixture, makeLatch, waitUntil } from "../support/harness.ts";

const LIST_FILES = { calls: [["ls", {}]] } as const;

let fixture: Fixture;
let registry: Pi.ModelRegistry;

beforeAll(async () => {
  fixture = await makeFixture({
    packages: [],
    project: {
      "asks.js": `export default (pi) => pi.on("session_start", (_, ctx) => ctx.ui.confirm("Start?", ""));`,
      "throws.js": `export default () => { throw new Error("port in use"); };`,
    },
  });
  const paths = { authPath: join(fixture.agentDir, "auth.json"), modelsPath: join(fixture.agentDir, "models.json") };
  registry = new Pi.ModelRegistry(await Pi.ModelRuntime.create(paths));
});
afterAll(() => fixture.close());

const awaitRequest = (prompt: string, count = 1) => Effect.promise(() => fixture.model.waitForRequest(prompt, count));
const findEnd = (events: ReadonlyArray<TurnEvent>) => events.find(TurnEvent.guards.Ended)?.end;

/** Starts a worker. Its parent never answers a dialog, and refuses shell commands. */
const startWorker = Effect.fnUntraced(function* (overrides: Partial<SessionSpec> = {}) {
  const dialogShown = yield* Deferred.make<void>();
  const parentHandlers = yield* ParentRpcs.toHandlers({
    ShowDialog: () => Effect.andThen(Deferred.succeed(dialogShown, undefined), Effect.never),
    ShowNotification: () => Effect.void,
    AwaitWorktree: () => Effect.succeed([]),
    ListClaimedPaths: () => Effect.succeed([]),
    PrepareToolCall: () => Effect.void,
    EndToolCall: () => Effect.succeed({}),
    BeginToolCall: ({ access }) =>
      access._tag === "Shell" ? Effect.fail(new Refused({ problem: "No shell.", fix: "Use read." })) : Effect.void,
    AdmitRequest: () => Effect.succeed({ _tag: "Unhandled" }),
    RequestModel: ({ request }) =>
      relayModelRequest(
        new Pi.ExtensionRunner([], Pi.createExtensionRuntime(), ".", Pi.SessionManager.inMemory(), registry),
        request,
      ),
  });
  const parent = yield* Effect.provide(RpcTest.makeClient(ParentRpcs), parentHandlers);
  const subagentId = crypto.randomUUID();
  const options = { Pi, PiAi, agentDir: fixture.agentDir, parent };
  const client = yield* Effect.provide(RpcTest.makeClient(WorkerRpcs), yield* Layer.build(RpcHandlers.layer(options)));
  const spec: SessionSpec = {
    roleCacheKey: "role",
    subagentId,
    piSessionId: subagentId,
    cwd: fixture.cwd,
    projectDirectory: fixture.cwd,
    isProjectTrusted: false,
    transcriptPath: join(fixture.root, `${subagentId}.jsonl`),
    history: { _tag: "Empty" },
    model: describeModel(registry, registry.find("scripted", "main")!),
    systemPrompt: "You test.",
    inherit: false,
    contextFiles: false,
    tools: ["ls", "bash", "write", "edit"],
    callableTools: [],
    deniedTools: [],
    extensions: [],
    skills: [],
    flags: [],
    hasUI: true,
    ignoreGuard: false,
    limits: {},
    ...overrides,
  };
  const runTurn = (prompt: string, spec?: SessionSpec) =>
    Stream.runCollect(client.RunTurn({ subagentId, prompt, spec }));
  return { client, subagentId, spec, runTurn, dialogShown };
});

it.effect("a turn reports its tool calls and usage, and a reopened session continues from the transcript", () =>
  Effect.gen(function* () {
    const { client, subagentId, spec, runTurn } = yield* startWorker();
    fixture.model.on("[first]", LIST_FILES, "Found.");
    const events = yield* runTurn("[first]", spec);
    expect(events).toContainEqual({ _tag: "ToolCallStarted", summary: expect.stringMatching(/^ls/) });
    expect(events.filter(TurnEvent.guards.UsageReported)).toHaveLength(2);
    expect(events.at(-1)).toEqual({ _tag: "Ended", end: { answer: "Found." } });

    yield* client.CloseSession({ subagentId });
    expect(yield* Effect.flip(runTurn("[closed]"))).toMatchObject({ _tag: "WorkerFailed" });
    const reopened = yield* runTurn("[second]", { ...spec, history: { _tag: "Reopen" } });
    expect(reopened.filter(TurnEvent.guards.UsageReported)).toHaveLength(1);
    expect((yield* awaitRequest("[second]")).prompts).toEqual(["[first]", "[second]"]);
  }),
);

it.effect.each([false, true])(
  "an aborted turn delivers its usage, and the session continues (relayed: %s)",
  (relayed) =>
    Effect.gen(function* () {
      const { client, subagentId, spec, runTurn } = yield* startWorker();
      fixture.model.on(subagentId, LIST_FILES, { hang: true });
      fixture.model.on("[next]", "Continued.");
      const turn = yield* Effect.forkChild(runTurn(subagentId, { ...spec, model: { ...spec.model, relayed } }));
      const request = yield* awaitRequest(subagentId, 2);
      yield* client.AbortTurn({ subagentId });
      const events = yield* Fiber.join(turn);
      expect(events.filter(TurnEvent.guards.UsageReported)).toHaveLength(1);
      expect(findEnd(events)).toEqual({ error: expect.any(String) });
      yield* Effect.promise(() => waitUntil(() => request.closedAt));
      expect(yield* client.SteerTurn({ subagentId, text: "Too late." })).toBe(false);
      expect(findEnd(yield* runTurn("[next]"))).toEqual({ answer: "Continued." });
    }),
);

it.effect("interrupting the stream of a turn aborts its model request", () =>
  Effect.gen(function* () {
    const { subagentId, spec, runTurn } = yield* startWorker();
    fixture.model.on(subagentId, { hang: true });
    const turn = yield* Effect.forkChild(runTurn(subagentId, spec));
    const request = yield* awaitRequest(subagentId);
    yield* Fiber.interrupt(turn);
    expect(yield* Effect.promise(() => waitUntil(() => request.closedAt))).toBeGreaterThan(0);
  }),
);

it.effect("an abort dismisses a dialog that blocks the session from opening", () =>
  Effect.gen(function* () {
    const worker = yield* startWorker({ extensions: [join(fixture.cwd, "asks.js")] });
    const { subagentId } = worker;
    const turn = yield* Effect.forkChild(worker.runTurn(subagentId, worker.spec));
    yield* Deferred.await(worker.dialogShown);
    yield* worker.client.AbortTurn({ subagentId });
    expect(findEnd(yield* Fiber.join(turn))).toEqual({ error: expect.stringContaining("before it started") });
    expect(fixture.model.getRequests(subagentId)).toEqual([]);
  }),
);

it.effect("a turn fails with WorkerFailed if a policy extension does not load", () =>
  Effect.gen(function* () {
    const { spec, runTurn } = yield* startWorker({
      extensions: [join(fixture.cwd, "throws.js")],
      policy: { extensions: [{ path: join(fixture.cwd, "throws.js"), requiredHooks: [] }], trust: "no" },
    });
    expect(yield* Effect.flip(runTurn("[unsent]", spec))).toMatchObject({
      _tag: "WorkerFailed",
      message: expect.stringMatching(/throws\.js.*port in use/),
    });
  }),
);

it.live("a watcher that subscribes before the session opens receives the relayed partial message", () =>
  Effect.gen(function* () {
    const { client, subagentId, spec, runTurn } = yield* startWorker();
    const latch = makeLatch();
    fixture.model.on(subagentId, { thinking: "Hmm.", text: "So far", chunks: 3, hold: latch });
    const watcher = yield* client.WatchSession({ subagentId }).pipe(
      Stream.filter(({ message }) => message !== undefined && getMessageText(message) === "So far"),
      Stream.runHead,
      Effect.forkChild({ startImmediately: true }),
    );
    const turn = yield* Effect.forkChild(runTurn(subagentId, { ...spec, model: { ...spec.model, relayed: true } }));
    yield* Fiber.join(watcher);
    expect(fixture.read(spec.transcriptPath)).toContain(subagentId);
    latch.open();
    expect(findEnd(yield* Fiber.join(turn))).toEqual({ answer: "So far" });
  }),
);

it.effect("the write guard applies the parent's refusals, writablePaths and appendOnlyPath", () =>
  Effect.gen(function* () {
    const path = join(fixture.cwd, "findings.md");
    fixture.write({ [path]: "Old.\n" });
    const { subagentId, spec, runTurn } = yield* startWorker({ writablePaths: [path], appendOnlyPath: path });
    fixture.model.on(
      subagentId,
      makeBashReply("true"),
      { calls: [["write", { path: "other.md", content: "" }]] },
      { calls: [["write", { path, content: "New.\n" }]] },
      { calls: [["edit", { path, edits: [{ oldText: "Old.", newText: "Changed." }] }]] },
      "Done.",
    );
    yield* runTurn(subagentId, spec);
    expect((yield* awaitRequest(subagentId, 5)).results).toEqual([
      "No shell. Use read.",
      expect.stringContaining("outside what this subagent may write"),
      expect.any(String),
      expect.stringContaining("was undone"),
    ]);
    expect(fixture.read(path)).toBe("Old.\n\nNew.\n");
  }),
);

it("Pi's objects cross the JSON codec with undefined fields, or absent", () => {
  const codec = Schema.fromJsonString(Schema.toCodecJson(PartialMessage));
  for (const message of [undefined, { ...PiAi.fauxAssistantMessage("Text"), errorMessage: undefined } as never]) {
    expect(Schema.decodeSync(codec)(Schema.encodeSync(codec)({ message }))).toEqual({ message });
  }
});
