import { type AssistantMessage, fauxAssistantMessage, fauxToolCall } from "@earendil-works/pi-ai";
import { expect, test } from "vitest";
import { addReportMessage, EMPTY_REPORT_TEXT } from "../../src/worker/results/ReportText.ts";

const FINDINGS = "Findings:\n- a.ts leaks a handle.";

const makeCall = (text: string): AssistantMessage => ({
  ...fauxAssistantMessage([{ type: "text", text }, fauxToolCall("ls", {})]),
  stopReason: "toolUse",
});

const makePhasedText = (text: string, phase: string) =>
  ({ type: "text", text, textSignature: JSON.stringify({ v: 1, id: "msg_1", phase }) }) as const;

test.each<[string, Array<AssistantMessage>, AssistantMessage | string, Array<string>]>([
  ["findings before a sign-off", [makeCall(FINDINGS)], "Done.", [FINDINGS, "Done."]],
  ["one line that the sign-off refers to", [makeCall("It leaks.")], "See above.", ["It leaks.", "See above."]],
  ["findings two calls earlier", [makeCall(FINDINGS), makeCall("Once more.")], "See above.", [FINDINGS, "See above."]],
  ["narration before a short answer", [makeCall("Let me look.")], "It is 42.", ["It is 42."]],
  ["a plan before a whole report", [makeCall("Plan:\n1. Look.")], FINDINGS, [FINDINGS]],
  [
    "commentary",
    [],
    fauxAssistantMessage([makePhasedText("Checking.", "commentary"), makePhasedText("It is 42.", "final_answer")]),
    ["It is 42."],
  ],
  ["the stop reason toolUse and no call", [], { ...fauxAssistantMessage(FINDINGS), stopReason: "toolUse" }, [FINDINGS]],
  ["only commentary", [], fauxAssistantMessage([makePhasedText("Checking.", "commentary")]), []],
])("the report of a turn with %s", (_, calls, last, expectedParts) => {
  const messages = [...calls, typeof last === "string" ? fauxAssistantMessage(last) : last];
  expect(messages.reduce(addReportMessage, EMPTY_REPORT_TEXT).parts).toEqual(expectedParts);
});
