import { describe, expect, test } from "vitest";
import { type LiveRun, NEW_TURN, type Run, ZERO_USAGE } from "../../src/domain/Run.ts";
import {
  getTurnRun,
  makeInitialState,
  type SubagentEvent,
  type SubagentState,
  transition,
} from "../../src/domain/SubagentState.ts";
import type { TurnEvent } from "../../src/domain/WorkerProtocol.ts";
import { STEER_PREFIX } from "../../src/shared/Messages.ts";

const RUN: LiveRun = {
  ...NEW_TURN,
  subagentId: "0123abcd",
  role: "explore",
  description: "Look",
  model: "test/main",
  cwd: "/project",
  project: "/project",
  runDir: "/runs/0123abcd",
  notes: [],
  totalUsage: ZERO_USAGE,
  turn: 1,
  reusable: true,
  unread: true,
  queuedTurns: 0,
  inMemory: false,
  createdAt: 0,
};

const applyEvents = (state: SubagentState, ...events: Array<SubagentEvent>) => events.reduce(transition, state);
const receiveEvent = (event: TurnEvent, receivedAt = 0): SubagentEvent => ({
  _tag: "TurnEventReceived",
  event,
  receivedAt,
});
const receiveText = (text: string, receivedAt = 0) =>
  receiveEvent({ _tag: "TextDelta", text, isBlank: text.trim() === "" }, receivedAt);
const queueFollowUp = (prompt: string): SubagentEvent => ({ _tag: "FollowUpQueued", prompt });
const settleTurn = (state: SubagentState, fields: Partial<Run> = {}) =>
  transition(state, { _tag: "TurnSettled", run: { ...state.run, status: "completed", ...fields } });

const queued = makeInitialState(RUN, "first prompt", {
  _tag: "Branch",
  sessionId: "parent",
  systemPrompt: "",
  taskPrompt: "",
  entries: ["parent entry"],
});
const starting = transition(queued, { _tag: "TurnStarted", startedAt: 5 });
const running = transition(starting, { _tag: "PromptSent" });
const settled = settleTurn(running);
const idle = transition(settled, { _tag: "TurnReleased" });
const terminated = applyEvents(idle, { _tag: "FollowUpsDisabled" }, { _tag: "Terminated" });
const STATES = [queued, starting, running, settled, idle, terminated];

test("a turn passes through every phase", () => {
  expect(STATES.map(({ _tag, run }) => [_tag, run.status])).toEqual([
    ["Queued", "queued"],
    ["Starting", "running"],
    ["Running", "running"],
    ["Settled", "completed"],
    ["Idle", "completed"],
    ["Terminated", "completed"],
  ]);
});

test.each<[SubagentEvent, Array<SubagentState["_tag"]>]>([
  [{ _tag: "TurnStarted", startedAt: 9 }, ["Queued"]],
  [{ _tag: "Steered", text: "more" }, ["Queued", "Starting"]],
  [{ _tag: "WorkspacePrepared", findingsSize: 0 }, ["Starting"]],
  [{ _tag: "PromptSent" }, ["Starting"]],
  [receiveText("late"), ["Running"]],
  [{ _tag: "TurnSettled", run: RUN }, ["Queued", "Starting", "Running"]],
  [{ _tag: "TurnReleased" }, ["Settled"]],
  [{ _tag: "ReclaimScheduled", reclaimAt: 9 }, ["Idle"]],
  [queueFollowUp("more"), ["Queued", "Starting", "Running", "Settled", "Idle"]],
  [{ _tag: "FollowUpSkipped", turnNumber: 1 }, []],
  [{ _tag: "FollowUpDequeued" }, []],
])("%j changes only the phases %j", (event, expectedTags) => {
  expect(STATES.filter((state) => transition(state, event) !== state).map(({ _tag }) => _tag)).toEqual(expectedTags);
});

describe("a turn", () => {
  test("appends steering to a prompt that has not been sent", () => {
    const state = applyEvents(queued, { _tag: "Steered", text: "more" }, { _tag: "TurnStarted", startedAt: 5 });
    expect(state).toMatchObject({ prompt: `first prompt\n\n${STEER_PREFIX}more` });
  });

  test("accumulates text without changing the run", () => {
    const state = applyEvents(running, receiveText("a"), receiveText("b"));
    expect(state).toMatchObject({ accumulator: { text: "ab" } });
    expect(state.run).toBe(running.run);
  });

  test("records when whitespace began, until any other event", () => {
    const blank = applyEvents(running, receiveText(" ", 10), receiveText("\n", 20));
    expect(blank).toMatchObject({ accumulator: { blankSince: 10 } });
    const afterCall = transition(blank, receiveEvent({ _tag: "ToolCallStarted", summary: "ls" }));
    expect(afterCall).toMatchObject({ accumulator: { blankSince: undefined } });
  });

  test("counts every tool call, and keeps the last 200", () => {
    const events = Array.from({ length: 205 }, (_, index) =>
      receiveEvent({ _tag: "ToolCallStarted", summary: String(index) }),
    );
    const { toolCalls, toolCallCount } = applyEvents(running, ...events).run;
    expect([toolCallCount, toolCalls.length, toolCalls[0]]).toEqual([205, 200, "5"]);
  });

  test("drops its prompt, its text and the initial history when it settles", () => {
    const state = settleTurn(transition(running, receiveText("partial text")));
    expect(state.history).toEqual({ _tag: "Reopen" });
    expect(JSON.stringify(state)).not.toMatch(/first prompt|partial text|parent entry/);
  });

  test("leaves no history if its transcript was not saved, and a follow-up that never ran does not restore it", () => {
    const state = settleTurn(transition(running, receiveEvent({ _tag: "Ended", end: { transcriptError: "ENOSPC" } })));
    const next = applyEvents(state, { _tag: "TurnReleased" }, queueFollowUp("more"), { _tag: "FollowUpDequeued" });
    expect([state.history, settleTurn(next).history]).toEqual([undefined, undefined]);
  });

  test("does not undo a termination or a read that happened while its result was stored", () => {
    const state = applyEvents(running, { _tag: "FollowUpsDisabled" }, { _tag: "MarkedRead", turnNumber: 1 });
    expect(settleTurn(state, { reusable: true, unread: true }).run).toMatchObject({ reusable: false, unread: false });
  });
});

describe("follow-ups", () => {
  const pending = applyEvents(idle, queueFollowUp("second"), queueFollowUp("third"));

  test("start in order, and a skipped one keeps its number", () => {
    const state = applyEvents(pending, { _tag: "FollowUpSkipped", turnNumber: 2 }, { _tag: "FollowUpDequeued" });
    expect(pending.run.queuedTurns).toBe(2);
    expect(state).toMatchObject({
      _tag: "Queued",
      prompt: "third",
      run: { turn: 3, status: "queued", queuedTurns: 0 },
    });
  });

  test("do not start once they are disabled", () => {
    expect(applyEvents(pending, { _tag: "FollowUpsDisabled" }, { _tag: "FollowUpDequeued" })._tag).toBe("Idle");
  });

  test("are shown as queued while another turn is current", () => {
    expect([1, 3].map((turnNumber) => getTurnRun(pending, turnNumber).status)).toEqual(["completed", "queued"]);
  });

  test("do not replace the uncollected first turn of a background subagent", () => {
    const state = settleTurn(transition(pending, { _tag: "FollowUpDequeued" }));
    expect([state.run.turn, ...state.uncollectedRuns.map(({ turn }) => turn)]).toEqual([2, 1]);
    expect(transition(state, { _tag: "OutputCollected", turnNumber: 1 }).uncollectedRuns).toEqual([]);
  });
});
