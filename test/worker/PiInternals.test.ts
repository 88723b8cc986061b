// One contract test for each use of Pi's internals, against the installed Pi.
import { join } from "node:path";
import * as Pi from "@earendil-works/pi-coding-agent";
import { afterAll, beforeAll, expect, test } from "vitest";
import * as PiInternals from "../../src/platform/PiInternals.ts";
import { type Fixture, makeBashReply, makeFixture } from "../support/harness.ts";

let fixture: Fixture;
let modelRuntime: Pi.ModelRuntime;

beforeAll(async () => {
  fixture = await makeFixture({ packages: [], git: false });
  const paths = { authPath: join(fixture.agentDir, "auth.json"), modelsPath: join(fixture.agentDir, "models.json") };
  modelRuntime = await Pi.ModelRuntime.create(paths);
});
afterAll(() => fixture.close());

async function loadExtension(factory: Pi.ExtensionFactory) {
  const { cwd, agentDir } = fixture;
  const extensionFactories = [{ name: "test", factory }];
  const loader = new Pi.DefaultResourceLoader({ cwd, agentDir, noSkills: true, extensionFactories });
  await loader.reload();
  return loader;
}

async function createSession(factory: Pi.ExtensionFactory, runtime = modelRuntime) {
  const { cwd, agentDir } = fixture;
  const resourceLoader = await loadExtension(factory);
  const sessionManager = Pi.SessionManager.inMemory(cwd);
  return (await Pi.createAgentSession({ cwd, agentDir, modelRuntime: runtime, resourceLoader, sessionManager }))
    .session;
}

test("findModelRuntime returns the runtime of a registry", () => {
  expect(PiInternals.findModelRuntime(Pi, new Pi.ModelRegistry(modelRuntime))).toBe(modelRuntime);
});

test("a session makes its requests through the overrides of overrideModelRuntime", async () => {
  const runtime = PiInternals.overrideModelRuntime(modelRuntime, {
    streamSimple: (_, ...rest) => modelRuntime.streamSimple(modelRuntime.getModel("other", "small")!, ...rest),
  });
  await (await createSession(() => {}, runtime)).prompt("[override]");
  expect(fixture.model.getRequests("[override]")).toMatchObject([{ provider: "other", model: "small" }]);
});

test("listPendingProviders names the extension of each kind of provider", async () => {
  const loader = await loadExtension((pi) => {
    pi.registerProvider("configured", { baseUrl: "none:" });
    pi.registerProvider({ ...modelRuntime.getProvider("other")!, id: "native" });
    pi.registerVirtualModel({ provider: "virtual", id: "auto", name: "Auto", route: () => expect.unreachable() });
  });
  expect(PiInternals.listPendingProviders(loader.getExtensions().runtime)).toEqual(
    ["configured", "native", "virtual"].map((name) => ({ name, extensionPath: "<inline:test>" })),
  );
});

test("shutDownSession runs each session_shutdown handler once", async () => {
  const reasons: Array<string> = [];
  const session = await createSession(
    (pi) => void pi.on("session_shutdown", ({ reason }) => void reasons.push(reason)),
  );
  await PiInternals.shutDownSession(session);
  expect(reasons).toEqual(["quit"]);
});

test.each([true, false])("findExitCode reads a bash result (structuredContent: %s)", async (isStructured) => {
  const session = await createSession((pi) => {
    pi.on("tool_result", ({ content }) => (isStructured ? undefined : { content }));
  });
  const results: Array<PiInternals.ShellResult> = [];
  session.subscribe((event) => {
    if (event.type === "tool_execution_end") results.push(event.result as PiInternals.ShellResult);
  });
  fixture.model.on("[exit]", makeBashReply("exit 7"), "Done.");
  await session.prompt("[exit]");
  expect(results.map((result) => [result.structuredContent !== undefined, PiInternals.findExitCode(result)])).toEqual([
    [isStructured, 7],
  ]);
});

test("findExtensionRunner returns the runner of a context, and listRunningExtensions its extensions", async () => {
  const { extensionRunner } = await createSession(() => {});
  const context = extensionRunner.createContext();
  expect(PiInternals.findExtensionRunner(Pi, context)).toBe(extensionRunner);
  expect(context.hasUI).toBe(false);
  expect(PiInternals.listRunningExtensions(extensionRunner)).toMatchObject([{ path: "<inline:test>" }]);
});

test("a session calls the methods of overrideRunner, and makeRunnerView selects the handlers", async () => {
  const session = await createSession((pi) => void pi.on("tool_call", () => ({ block: true, reason: "blocked" })));
  const runner = session.extensionRunner;
  const emptyView = PiInternals.makeRunnerView(runner, []);
  PiInternals.overrideRunner(runner, { emitToolCall: (event) => emptyView.emitToolCall(event) });
  fixture.model.on("[view]", makeBashReply("printf ran"), "Done.");
  await session.prompt("[view]");
  expect(fixture.model.getRequests("[view]")[1]!.results).toEqual(["ran"]);
});

test("wrapToolRefresh surrounds the registration of a tool", async () => {
  const { promise, resolve } = Promise.withResolvers<Pi.ExtensionAPI>();
  const session = await createSession(resolve);
  const observed: Array<boolean> = [];
  PiInternals.wrapToolRefresh(session, (refreshTools) => {
    observed.push(session.getActiveToolNames().includes("late"));
    refreshTools();
    observed.push(session.getActiveToolNames().includes("late"));
  });
  (await promise).registerTool({ ...Pi.createLsToolDefinition(fixture.cwd), name: "late" });
  expect(observed).toEqual([false, true]);
});
