// Drives the real Pi in RPC mode, in a fixture.
//
//   model.on("look around", "Nothing here.");
//   const result = await pi.call("spawn_subagent", { prompt: "look around" });   // .text, .details, .isError
//
// `call` scripts the parent's side by itself. Leave out the `await` to act while the tool runs.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type {
  JsonAgentSessionEvent,
  RpcCommand,
  RpcExtensionUIRequest,
  RpcResponse,
  RpcSessionState,
  SessionStats,
} from "@earendil-works/pi-coding-agent";
import type { RunResult } from "../../src/domain/Run.ts";
import type { Call, Reply } from "./model.ts";
import { PI_CLI } from "./run.ts";
import { TIMEOUT_MS } from "./wait.ts";
import { readProcFile, type Fixture } from "./fixture.ts";

export type PiEvent =
  | JsonAgentSessionEvent
  | RpcExtensionUIRequest
  | RpcResponse
  | { type: "extension_error"; extensionPath: string; error: string };
export type EventOf<Type> = Extract<PiEvent, { type: Type }>;
export type Dialog = Extract<RpcExtensionUIRequest, { method: "select" | "confirm" | "input" | "editor" }>;

export interface ToolOutput<Details = RunResult> {
  text: string;
  details: Details;
  structuredContent?: unknown;
}

export interface ToolResult<Details = RunResult> extends ToolOutput<Details> {
  isError: boolean;
  /** The progress that the tool reported on the way. */
  updates: Array<ToolOutput<Details>>;
}

export interface PiOptions {
  /** Added to Pi's command line. */
  args?: string[];
  cwd?: string;
  /** Makes `reload()` work. It loads one small extension, which subagents see as the user's. */
  reloadable?: boolean;
  /** Another Pi's entry script. */
  cli?: string;
  /** A command that Pi's own is appended to, and that must `exec` it. */
  through?: string[];
}

const isDialog = (event: PiEvent): event is Dialog =>
  event.type === "extension_ui_request" && ["select", "confirm", "input", "editor"].includes(event.method);

function parseToolOutput<Details>(raw: unknown): ToolOutput<Details> {
  const { content, ...rest } = raw as { content: Array<{ text?: string }>; details: Details };
  return { text: content.map((part) => part.text ?? "").join(""), ...rest };
}

export type Pi = Awaited<ReturnType<typeof startPi>>;

/** Resolves once Pi answers. Closing the fixture ends it. */
export async function startPi(fixture: Fixture, options: PiOptions = {}) {
  const reloader = options.reloadable ? ["-e", join(import.meta.dirname, "reload.ts")] : [];
  const argv = [options.cli ?? PI_CLI, "--mode", "rpc", ...reloader, ...(options.args ?? [])];
  const [program, ...programArguments] = [...(options.through ?? []), process.execPath, ...argv];
  const child = spawn(program!, programArguments, { cwd: options.cwd ?? fixture.cwd, env: fixture.env });
  const events: PiEvent[] = [];
  const watchers = new Set<() => void>();
  const answered = new Set<string>();
  let stderr = "";
  let line = "";
  let hasExited = false;

  const notifyWatchers = () => watchers.forEach((watcher) => watcher());
  child.stdin.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr += text));
  // Records end at LF only: `readline` would also split at U+2028.
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    const [first, ...rest] = text.split("\n");
    line += first;
    for (const next of rest) {
      events.push(JSON.parse(line) as PiEvent);
      line = next;
    }
    notifyWatchers();
  });
  const exited = new Promise<number | null>((resolve) => child.on("exit", resolve));
  child.stdout.on("close", () => {
    hasExited = true;
    notifyWatchers();
  });

  /** Waits for the first event that `matches`, from position `from` in `events` on. The default is from now on. */
  const next = (matches: (event: PiEvent) => boolean, from = events.length) =>
    new Promise<PiEvent>((resolve, reject) => {
      const stop = () => (watchers.delete(checkEvents), clearTimeout(timer));
      const fail = (reason: string) => (stop(), reject(new Error(`${reason} before ${String(matches)}\n${stderr}`)));
      const timer = setTimeout(() => fail(`${TIMEOUT_MS} ms passed`), TIMEOUT_MS).unref();
      const checkEvents = () => {
        for (; from < events.length; from++) if (matches(events[from]!)) return (stop(), resolve(events[from]!));
        if (hasExited) fail("Pi exited");
      };
      watchers.add(checkEvents);
      checkEvents();
    });
  const write = (record: object) => void child.stdin.write(`${JSON.stringify(record)}\n`);
  const getEvents = <Type extends PiEvent["type"]>(type: Type) =>
    events.filter((event): event is EventOf<Type> => event.type === type);

  /** Sends an RPC command, and gives its `data`. A refusal is thrown. */
  async function send<Data = unknown>(command: RpcCommand): Promise<Data> {
    const id = randomUUID();
    write({ ...command, id });
    const response = (await next((event) => event.type === "response" && event.id === id)) as RpcResponse;
    if (!response.success) throw new Error(`Pi refused ${command.type}: ${response.error}`);
    return (response as { data?: unknown }).data as Data;
  }

  /** Sends a message or a slash command, and waits until Pi is idle again. Gives the events on the way. */
  async function prompt(message: string) {
    const from = events.length;
    const sent = await send<{ disposition: string }>({ type: "prompt", message, streamingBehavior: "followUp" });
    if (sent.disposition !== "handled") {
      const userMessage = await next((event) => event.type === "message_end" && event.message.role === "user", from);
      await next((event) => event.type === "agent_settled", events.lastIndexOf(userMessage));
    }
    return events.slice(from);
  }

  /** Has the parent make these calls in one message, and gives their results. `reply` adds to that message. */
  async function calls<Details = RunResult>(requestedCalls: ReadonlyArray<Call>, reply: Reply = {}) {
    const mark = randomUUID().slice(0, 8);
    const named = requestedCalls.map(([tool, args], index): Call => [tool, args, `call_${mark}_${index}`]);
    fixture.model.on(`Go ahead (${mark}).`, { ...reply, calls: named }, "Done.");
    const seen = await prompt(`Go ahead (${mark}).`);
    return named.map(([tool, , id]): ToolResult<Details> => {
      const callEvents = seen.filter((event) => "toolCallId" in event && event.toolCallId.split("|")[0] === id);
      const end = callEvents.find((event) => event.type === "tool_execution_end");
      if (!end) throw new Error(`The parent's call of ${tool} has no result.\n${stderr}`);
      const updates = callEvents.filter((event) => event.type === "tool_execution_update");
      return {
        ...parseToolOutput<Details>(end.result),
        isError: end.isError,
        updates: updates.map((event) => parseToolOutput<Details>(event.partialResult)),
      };
    });
  }

  const state = () => send<RpcSessionState>({ type: "get_state" });
  await state();
  return {
    child,
    pid: child.pid!,
    /** Everything that Pi has sent, oldest first. */
    events,
    getEvents,
    next,
    send,
    prompt,
    calls,
    call: async <Details = RunResult>(tool: string, args: object, reply?: Reply) =>
      (await calls<Details>([[tool, args]], reply))[0]!,
    /** What Esc does. */
    abort: () => send({ type: "abort" }),
    reload: () => {
      if (!options.reloadable) throw new Error("Start Pi with `reloadable: true` to reload it.");
      return prompt("/reload-now");
    },
    state,
    stats: () => send<SessionStats>({ type: "get_session_stats" }),
    /** Every dialog so far. */
    dialogs: () => events.filter(isDialog),
    /** Waits for the oldest dialog that the test has not yet been given. */
    async dialog() {
      const dialog = (await next((event) => isDialog(event) && !answered.has(event.id), 0)) as Dialog;
      answered.add(dialog.id);
      return {
        ...dialog,
        /** A boolean answers `confirm`, a string the other kinds, and null dismisses any. */
        answer(value: boolean | string | null) {
          const field =
            value === null ? { cancelled: true } : { [typeof value === "string" ? "value" : "confirmed"]: value };
          write({ type: "extension_ui_response", id: dialog.id, ...field });
        },
      };
    },
    /** What extensions have told the user through `notify`. */
    notifications: () =>
      getEvents("extension_ui_request").flatMap((event) => (event.method === "notify" ? [event.message] : [])),
    /** The pids of this Pi's workers. Pi overwrites its command line, so they are identified by their environment. */
    workers: () =>
      fixture
        .processes()
        .filter(
          ({ pid, parent }) => parent === child.pid && readProcFile(pid, "environ").includes("PI_SUBAGENT_CHILD=1"),
        )
        .map(({ pid }) => pid),
    stderr: () => stderr,
    /** Resolves with Pi's exit status. */
    exited,
    /** Ends Pi gracefully. */
    quit: () => (child.stdin.end(), exited),
    kill: (signal: NodeJS.Signals = "SIGKILL") => (child.kill(signal), exited),
  };
}

/** Ends Pi, gracefully or by a signal, and starts another on the same conversation. */
export async function restartPi(fixture: Fixture, pi: Pi, options: PiOptions & { signal?: NodeJS.Signals } = {}) {
  const { sessionFile } = await pi.state();
  await (options.signal ? pi.kill(options.signal) : pi.quit());
  return startPi(fixture, { ...options, args: ["--session", sessionFile!, ...(options.args ?? [])] });
}
