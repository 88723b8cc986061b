import { type AssistantMessage, fauxAssistantMessage, fauxToolCall } from "@earendil-works/pi-ai";
import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { describe, expect, test } from "vitest";
import type { Limits } from "../../src/domain/config/Limits.ts";
import { TurnEvent } from "../../src/domain/WorkerProtocol.ts";
import { makeTurnState, reduceTurn, type TurnCommand, type TurnInput } from "../../src/worker/TurnReducer.ts";

/** An event with only the fields that the reducer reads. */
const makeEvent = (type: AgentSessionEvent["type"], fields: object = {}): TurnInput => ({
  _tag: "SessionEvent",
  event: { type, ...fields } as AgentSessionEvent,
});
const makeDelta = (delta: string, type = "text_delta") =>
  makeEvent("message_update", { assistantMessageEvent: { type, delta } });
const makeMessageEnd = (text: string, fields: Partial<AssistantMessage> = {}) =>
  makeEvent("message_end", { message: { ...fauxAssistantMessage(text), ...fields } });
const makeUsage = (total: number): TurnInput => {
  const { usage } = fauxAssistantMessage("");
  const record = { provider: "faux", model: "main", usage: { ...usage, cost: { ...usage.cost, total } } };
  return { _tag: "UsageRecorded", record };
};

const REQUEST_START = makeEvent("turn_start");
const TOOL_RESULTS = makeEvent("turn_end", { message: fauxAssistantMessage(""), toolResults: [{ content: [] }] });
const TOOL_CALL = makeMessageEnd("", { stopReason: "toolUse", content: [fauxToolCall("ls", {})] });
const TOOL_ROUND = [REQUEST_START, TOOL_CALL, TOOL_RESULTS];
const FLUSHED: TurnInput = { _tag: "Flushed" };
const FINISHED: TurnInput = { _tag: "Finished" };

function runReducer(inputs: ReadonlyArray<TurnInput>, limits: Limits = {}) {
  let state = makeTurnState(limits);
  const commands: Array<TurnCommand> = [];
  for (const input of inputs) {
    const [nextState, ...newCommands] = reduceTurn(state, input);
    state = nextState;
    commands.push(...newCommands);
  }
  const events = commands.flatMap((command) => (command._tag === "Emit" ? command.events : []));
  const sessionCommands = commands.filter(({ _tag }) => _tag === "AbortSession" || _tag === "SendWrapUp");
  return { events, sessionCommands, end: events.find(TurnEvent.guards.Ended)?.end };
}

describe("the end of a turn", () => {
  test("an answer is sent once, without its deltas", () => {
    const { events } = runReducer([makeDelta("Done."), makeMessageEnd("Done."), FINISHED]);
    expect(events).toEqual([{ _tag: "Ended", end: { answer: "Done." } }]);
  });

  test("the reply to a steering message is appended to the report", () => {
    const { end } = runReducer([makeMessageEnd("Report."), makeMessageEnd("Noted."), FINISHED]);
    expect(end).toEqual({ answer: "Report.\n\nNoted." });
  });

  test.each([
    ["no request", [], { error: expect.stringContaining("No model request") }],
    ["a blank answer", [makeMessageEnd(" \n")], { error: expect.stringContaining("without a report") }],
    ["a provider error", [makeMessageEnd("", { stopReason: "error", errorMessage: "400" })], { error: "400" }],
    [
      "the output limit",
      [makeMessageEnd("", { stopReason: "length" })],
      { limit: "length", error: expect.any(String) },
    ],
  ])("%s is a failure", (_, inputs, expectedEnd) => {
    expect(runReducer([...inputs, FINISHED]).end).toEqual(expectedEnd);
  });

  test("a rejected prompt keeps the partial text and the transcript error", () => {
    const { events } = runReducer([
      makeDelta("Half"),
      { _tag: "Finished", error: "No key", transcriptError: "ENOSPC" },
    ]);
    expect(events).toEqual([
      { _tag: "TextDelta", text: "Half", isBlank: false },
      { _tag: "Ended", end: { error: "No key", transcriptError: "ENOSPC" } },
    ]);
  });

  test("inputs after the end are ignored", () => {
    const { events, sessionCommands } = runReducer([FINISHED, { _tag: "AbortRequested" }, makeDelta("Late"), FLUSHED]);
    expect({ eventCount: events.length, sessionCommands }).toEqual({ eventCount: 1, sessionCommands: [] });
  });
});

describe("streamed output", () => {
  test("deltas are merged until a flush, and messages are separated by a blank line", () => {
    const inputs = [makeDelta("a"), makeDelta("b"), makeMessageEnd("ab"), makeMessageEnd("unstreamed")];
    expect(runReducer(inputs).events).toEqual([]);
    expect(runReducer([...inputs, FLUSHED, FLUSHED]).events).toEqual([
      { _tag: "TextDelta", text: "ab\n\nunstreamed", isBlank: false },
    ]);
  });

  test("reasoning is not sent, but it is not blank output", () => {
    expect(runReducer([makeDelta("Hmm", "thinking_delta"), FLUSHED, makeDelta(" "), FLUSHED]).events).toEqual([
      { _tag: "TextDelta", text: "", isBlank: false },
      { _tag: "TextDelta", text: " ", isBlank: true },
    ]);
  });

  test("reports the start of a tool call", () => {
    const start = makeEvent("tool_execution_start", { toolCallId: "1", toolName: "bash", args: { command: "make" } });
    expect(runReducer([start, FLUSHED]).events).toEqual([{ _tag: "ToolCallStarted", summary: "bash make" }]);
  });
});

describe("limits", () => {
  test("maxTurns sends one wrap-up message before the last request, and aborts the one after it", () => {
    const limits = { maxTurns: 2 };
    const wrapUp = { _tag: "SendWrapUp", limit: "maxTurns" };
    expect(runReducer([...TOOL_ROUND, ...TOOL_ROUND], limits).sessionCommands).toEqual([wrapUp]);
    expect(runReducer([...TOOL_ROUND, ...TOOL_ROUND, REQUEST_START, FINISHED], limits)).toMatchObject({
      sessionCommands: [wrapUp, { _tag: "AbortSession" }],
      end: { limit: "maxTurns", error: expect.any(String) },
    });
  });

  test("a retried request does not count toward maxTurns", () => {
    const failure = makeMessageEnd("", { stopReason: "error" });
    expect(runReducer([REQUEST_START, failure, REQUEST_START], { maxTurns: 1 }).sessionCommands).toEqual([]);
  });

  test.each([
    [0.3, []],
    [0.4, ["SendWrapUp"]],
    [1, ["SendWrapUp", "AbortSession"]],
  ])("with maxCostUsd 1, a request that costs %d causes %j", (cost, expectedTags) => {
    const { sessionCommands } = runReducer([makeUsage(cost), TOOL_RESULTS, REQUEST_START], { maxCostUsd: 1 });
    expect(sessionCommands.map(({ _tag }) => _tag)).toEqual(expectedTags);
  });

  test("a requested wrap-up waits for tool results, and is reported only if it was sent", () => {
    const request: TurnInput = { _tag: "WrapUpRequested", limit: "timeoutMinutes" };
    const answer = [
      makeMessageEnd("Done."),
      makeEvent("turn_end", { message: fauxAssistantMessage("Done."), toolResults: [] }),
      FINISHED,
    ];
    expect(runReducer([request, ...answer]).end).toEqual({ answer: "Done." });
    expect(runReducer([request, ...TOOL_ROUND, ...answer]).end).toEqual({ answer: "Done.", limit: "timeoutMinutes" });
  });

  test("an abort that precedes the run is repeated when the run starts", () => {
    const { sessionCommands } = runReducer([{ _tag: "AbortRequested" }, makeEvent("agent_start")]);
    expect(sessionCommands).toEqual([{ _tag: "AbortSession" }, { _tag: "AbortSession" }]);
  });
});
