// The RPC protocol between a parent process and its workers: one group for each direction.
import type { AssistantMessage, AssistantMessageEvent, Context, Usage } from "@earendil-works/pi-ai";
import * as Predicate from "effect/Predicate";
import * as Rpc from "effect/rpc/Rpc";
import * as RpcGroup from "effect/rpc/RpcGroup";
import * as Schema from "effect/Schema";
import { Limit, Limits } from "./config/Limits.ts";
import { Refused, WorkerFailed } from "./Errors.ts";
import { ModelInfo, ParentResources, PiTrust, ToolInfo } from "./Parent.ts";
import { SessionPermissions } from "./permissions/Permission.ts";
import { LateTools } from "./policy/LateTools.ts";
import { SessionPolicy } from "./policy/SessionPolicy.ts";
import { Admission, AdmissionRequest } from "./providers/Admission.ts";
import { HttpResponse } from "./providers/ProviderFailure.ts";
import { ResultContract } from "./results/ResultContract.ts";
import { SandboxSpec } from "./sandbox/SandboxSpec.ts";
import { MemoryFile, ThinkingLevel } from "./roles/Role.ts";
import { Verification } from "./Run.ts";
import { Strings } from "./Strings.ts";

/**
 * An object whose shape Pi defines. Both processes run the same Pi, so its fields are not validated. `Schema.Json`
 * and `Schema.Unknown` would reject its `undefined` fields.
 */
const PiObject = <A extends object>(): Schema.Codec<A> =>
  Schema.Any.pipe(Schema.refine((input): input is A => Predicate.isObject(input)));

/** The parent's conversation so far. */
export const ParentBranch = Schema.Struct({
  sessionId: Schema.String,
  entries: Schema.Array(Schema.Any as Schema.Codec<unknown>),
  /** As sent, which differs from the recorded one if an extension replaced it. */
  systemPrompt: Schema.String,
});
export type ParentBranch = typeof ParentBranch.Type;

/** The conversation that a session starts with. */
export const HistorySource = Schema.TaggedUnion({
  Empty: {},
  /** The session's own transcript, after an idle timeout or the exit of its worker. */
  Reopen: {},
  Fork: { transcript: Schema.String },
  /** A fork of the parent. `taskPrompt` identifies its own call among the parent's unanswered ones. */
  Branch: { ...ParentBranch.fields, taskPrompt: Schema.String },
});
export type HistorySource = typeof HistorySource.Type;

export const FallbackModel = Schema.Struct({ model: ModelInfo, thinking: Schema.optional(ThinkingLevel) });
export type FallbackModel = typeof FallbackModel.Type;

/** Everything that a worker needs to open a subagent's session. */
export const SessionSpec = Schema.Struct({
  subagentId: Schema.String,
  /** Pi sets this id in the environment of the session's commands. */
  piSessionId: Schema.String,
  cwd: Schema.String,
  /** The directory whose Pi settings apply if `isProjectTrusted`. */
  projectDirectory: Schema.String,
  isProjectTrusted: Schema.Boolean,
  transcriptPath: Schema.String,
  history: HistorySource,
  /** The same for every subagent of one role in one conversation. */
  roleCacheKey: Schema.String,
  model: ModelInfo,
  thinking: Schema.optional(ThinkingLevel),
  fallbacks: Schema.optional(Schema.Array(FallbackModel)),
  systemPrompt: Schema.String,
  /** Whether `systemPrompt` is appended to Pi's own prompt, instead of replacing it. */
  inherit: Schema.Boolean,
  contextFiles: Schema.Boolean,
  /** Tool names, or patterns of MCP tool names. */
  tools: Strings,
  /** Tools that are allowed but not declared to the model. */
  callableTools: Strings,
  deniedTools: Strings,
  /** Absent if the role has no rules on single calls. */
  permissions: Schema.optional(SessionPermissions),
  /** Absent unless the role has a memory file that it may write. */
  memory: Schema.optional(MemoryFile),
  lateTools: Schema.optional(LateTools),
  prompts: ParentResources.fields.prompts,
  extensions: Strings,
  skills: Strings,
  flags: ParentResources.fields.flags,
  hasUI: Schema.Boolean,
  /** Absent if the session loads no policy extension. */
  policy: Schema.optional(SessionPolicy),
  /** Files at paths that this package chose, which the session may read and write whatever a gate says. */
  ownPaths: Schema.optional(Strings),
  ignoreGuard: Schema.Boolean,
  /** Whether each turn's tool calls wait for `AwaitWorktree`. */
  awaitsWorktree: Schema.optional(Schema.Boolean),
  /** The only files and directories that `edit` and `write` may change. Absent if they are unrestricted. */
  writablePaths: Schema.optional(Strings),
  /** Absent if the session has no shell, or `subagents.sandbox` is `off`. */
  sandbox: Schema.optional(SandboxSpec),
  /** A file whose existing content must remain its prefix. */
  appendOnlyPath: Schema.optional(Schema.String),
  limits: Limits,
  contract: Schema.optional(ResultContract),
});
export type SessionSpec = typeof SessionSpec.Type;

/** One billed request, or other paid work, of a subagent. */
export const UsageRecord = Schema.Struct({ provider: Schema.String, model: Schema.String, usage: PiObject<Usage>() });
export type UsageRecord = typeof UsageRecord.Type;

export const TurnEnd = Schema.Struct({
  /** The report, if the turn ended normally. Otherwise the `TextDelta` events hold the partial output. */
  answer: Schema.optional(Schema.String),
  question: Schema.optional(Schema.String),
  structuredOutput: Schema.optional(Schema.Json),
  verification: Schema.optional(Verification),
  /** With `answer`, it says which part of the contract was not met. */
  error: Schema.optional(Schema.String),
  limit: Schema.optional(Limit),
  /** Why the transcript could not be written. */
  transcriptError: Schema.optional(Schema.String),
  /** Warnings about extensions that the session left out. */
  sessionNotes: Schema.optional(Strings),
});
export type TurnEnd = typeof TurnEnd.Type;

/** What the parent knows of a turn whose worker died. */
export const Resumption = Schema.Struct({
  /** From the turn's `Started` event. Absent if there was none. */
  entryIndex: Schema.optional(Schema.Int),
  /** The number of `UsageReported` events since `Started`. */
  usageCount: Schema.Int,
  steeringMessages: Strings,
});
export type Resumption = typeof Resumption.Type;

export const TurnEvent = Schema.TaggedUnion({
  /** The transcript holds the history. The turn's own session entries start at `entryIndex`. */
  Started: { entryIndex: Schema.Int },
  ToolCallStarted: { summary: Schema.String },
  /** Sent about once a second. `isBlank` means that the model streamed only whitespace since the previous event. */
  TextDelta: { text: Schema.String, isBlank: Schema.Boolean },
  UsageReported: { record: UsageRecord },
  /** Always the last event of a turn. */
  Ended: { end: TurnEnd },
});
export type TurnEvent = typeof TurnEvent.Type;

/** The message that the model is streaming. `message` is absent once it is in the transcript. */
export const PartialMessage = Schema.Struct({ message: Schema.optional(PiObject<AssistantMessage>()) });
export type PartialMessage = typeof PartialMessage.Type;

export const Dialog = Schema.TaggedUnion({
  Confirm: { title: Schema.String, message: Schema.String },
  Select: { title: Schema.String, options: Strings },
  Input: { title: Schema.String, placeholder: Schema.optional(Schema.String) },
});
export type Dialog = typeof Dialog.Type;

/** `null` means that the dialog was dismissed. */
export const Answer = Schema.Union([Schema.String, Schema.Boolean, Schema.Null]);
export type Answer = typeof Answer.Type;

export const Level = Schema.Literals(["info", "warning", "error"]);
export type Level = typeof Level.Type;

/** An operation on a checkout that other subagents may share. `path` is absolute, with symlinks resolved. */
export const Access = Schema.TaggedUnion({
  Write: { path: Schema.String },
  Shell: { command: Schema.String, isSandboxed: Schema.optional(Schema.Boolean) },
  /** An extension's tool, which may change any file. */
  Tool: {},
});
export type Access = typeof Access.Type;

/** `exitCode` is absent if a command did not run to its end. */
export const CallOutcome = Schema.Struct({
  exitCode: Schema.optional(Schema.Int),
  isWriteRefused: Schema.optional(Schema.Boolean),
});
export type CallOutcome = typeof CallOutcome.Type;

/** A model request that another process makes, because only that process has the provider or the key. */
export const RelayRequest = Schema.Struct({
  provider: Schema.String,
  model: Schema.String,
  context: PiObject<Context>(),
  options: PiObject<Readonly<Record<string, unknown>>>(),
});
export type RelayRequest = typeof RelayRequest.Type;

type OmitPartial<Event> = Event extends unknown ? Omit<Event, "partial"> : never;

/** Pi's events each carry the whole message so far, which would make the relayed bytes quadratic. These do not. */
export const RelayEvent = Schema.TaggedUnion({
  Streamed: {
    event: PiObject<OmitPartial<AssistantMessageEvent>>(),
    /** The message without its content, when the message or a content block starts. */
    header: Schema.optional(PiObject<Omit<AssistantMessage, "content">>()),
    /** The content block that starts. */
    block: Schema.optional(PiObject<AssistantMessage["content"][number]>()),
    /** With an `error` event: the HTTP response that caused it. */
    response: Schema.optional(HttpResponse),
  },
  Failed: { message: Schema.String },
});
export type RelayEvent = typeof RelayEvent.Type;

export const DiscoveryOptions = Schema.Struct({
  cwd: Schema.String,
  /** The parent's Pi command line. */
  argv: Strings,
  /** The directory that relative paths in `argv` are resolved against. */
  launchDir: Schema.String,
  /** Absent for the command line, where the worker looks it up. */
  trust: Schema.optional(PiTrust),
  excludeExtensions: Strings,
});
export type DiscoveryOptions = typeof DiscoveryOptions.Type;

/** The session that `pi` would start in a directory. It is the parent of the command line's subagents. */
export const HeadlessParent = Schema.Struct({
  model: Schema.optional(ModelInfo),
  thinking: ThinkingLevel,
  models: Schema.Array(ModelInfo),
  tools: Schema.Array(ToolInfo),
  trust: PiTrust,
  piVersion: Schema.String,
});
export type HeadlessParent = typeof HeadlessParent.Type;

const SessionKey = { subagentId: Schema.String };

/** Served by a worker. */
/** What a spare worker's first session is expected to need. */
export const PreloadOptions = Schema.Struct({
  model: Schema.optional(ModelInfo),
  extensions: Schema.Array(Schema.String),
  cwd: Schema.String,
});
export type PreloadOptions = typeof PreloadOptions.Type;

export class WorkerRpcs extends RpcGroup.make(
  Rpc.make("Ping"),
  /** Sends no request to any provider. */
  Rpc.make("PreloadModules", { payload: PreloadOptions }),
  /** Lists the parent's resources without running any extension, so none is marked as a gate. */
  Rpc.make("ListResources", { payload: DiscoveryOptions, success: ParentResources, error: WorkerFailed }),
  /** Runs the third-party extensions in a temporary session, to find the gates. */
  Rpc.make("DiscoverExtensions", { payload: DiscoveryOptions, success: ParentResources, error: WorkerFailed }),
  /** Like `DiscoverExtensions`, but keeps the session until the worker exits, to serve `RelayModelRequest`. */
  Rpc.make("OpenHeadlessParent", {
    payload: DiscoveryOptions,
    success: Schema.Struct({ parent: HeadlessParent, resources: ParentResources }),
    error: WorkerFailed,
  }),
  Rpc.make("RelayModelRequest", { payload: RelayRequest, success: RelayEvent, stream: true }),
  /** A session's first turn carries `spec` and opens the session. Fails if the session did not open or is closed. */
  Rpc.make("RunTurn", {
    payload: {
      ...SessionKey,
      prompt: Schema.String,
      spec: Schema.optional(SessionSpec),
      resumption: Schema.optional(Resumption),
    },
    success: TurnEvent,
    error: WorkerFailed,
    stream: true,
  }),
  /** Returns false if no turn is running. */
  Rpc.make("SteerTurn", { payload: { ...SessionKey, text: Schema.String }, success: Schema.Boolean }),
  Rpc.make("WrapUpTurn", { payload: { ...SessionKey, limit: Limit } }),
  /** Returns at once. The turn's stream continues until its `Ended` event, so that the final usage arrives. */
  Rpc.make("AbortTurn", { payload: SessionKey }),
  Rpc.make("WatchSession", { payload: SessionKey, success: PartialMessage, stream: true }),
  Rpc.make("CloseSession", { payload: SessionKey }),
) {}

/** Served by the parent. */
export class ParentRpcs extends RpcGroup.make(
  Rpc.make("ShowDialog", { payload: { ...SessionKey, dialog: Dialog }, success: Answer }),
  Rpc.make("ShowNotification", { payload: { ...SessionKey, message: Schema.String, level: Level } }),
  /** The model has begun to write a command. */
  Rpc.make("PrepareToolCall", { payload: SessionKey }),
  Rpc.make("BeginToolCall", { payload: { ...SessionKey, callId: Schema.String, access: Access }, error: Refused }),
  /** `note` is appended to the call's result. */
  Rpc.make("EndToolCall", {
    payload: { ...SessionKey, callId: Schema.String, outcome: CallOutcome },
    success: Schema.Struct({ note: Schema.optional(Schema.String) }),
  }),
  /** The paths in the write claims of other tasks, in any process. */
  Rpc.make("ListClaimedPaths", { payload: SessionKey, success: Strings }),
  /** Precedes each model request. It returns when the request may be sent. */
  Rpc.make("AdmitRequest", { payload: { ...SessionKey, request: AdmissionRequest }, success: Admission }),
  /** Returns when the session's worktree has all of its files, with notes for the model. */
  Rpc.make("AwaitWorktree", { payload: SessionKey, success: Strings, error: Refused }),
  Rpc.make("RequestModel", { payload: { ...SessionKey, request: RelayRequest }, success: RelayEvent, stream: true }),
) {}
