// One conversation of the stress test: random tool calls in the real Pi, faults, and the invariants of each step.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Batch } from "../../src/domain/Batch.ts";
import type { RunResult, Run } from "../../src/domain/Run.ts";
import { type Call, USAGE } from "../support/model.ts";
import { startPi } from "../support/pi.ts";
import { getRunsDirectory, listStoredIds, readStoredRun } from "../support/subagents.ts";
import { makeLatch, waitUntil } from "../support/wait.ts";
import { killProcess, type Fixture } from "../support/fixture.ts";
import { type Counters, incrementCounter } from "./counters.ts";
import { checkOutcomes } from "./outcomes.ts";
import { checkUndoAndApply } from "./restore.ts";
import { cancelWithCli, steerWithCli } from "./secondProcess.ts";
import {
  formatAnswer,
  getConversationProvider,
  JOB_PATTERN,
  type Random,
  makeRandomCalls,
  makeReply,
} from "./workload.ts";

const CANCELLING_FAULTS = ["Esc", "cancel", "ming cancel"] as const;
const SURVIVABLE_FAULTS = ["none", "worker killed", "worker killed in a turn", "reload", "ming send"] as const;
const FAULTS = [...CANCELLING_FAULTS, ...SURVIVABLE_FAULTS, "parent killed", "disk"] as const;
type Fault = (typeof FAULTS)[number];

export const readJsonLines = <T>(file: string) =>
  fs.existsSync(file)
    ? fs
        .readFileSync(file, "utf8")
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line) as T)
    : [];

async function killAndWait(pid: number) {
  killProcess(pid);
  await waitUntil(() => !fs.existsSync(`/proc/${pid}`));
}

/** Makes the runs directory unwritable, and the writes of `workers` fail as on a full disk. Returns the undo function. */
function injectDiskFault(fixture: Fixture, workers: number[]) {
  const directory = getRunsDirectory(fixture);
  const limitFileSize = (size: string) =>
    workers.forEach((pid) => spawnSync("prlimit", [`--pid=${pid}`, `--fsize=${size}:unlimited`]));
  fs.mkdirSync(directory, { recursive: true });
  fs.renameSync(directory, `${directory}.backup`);
  fs.writeFileSync(directory, "");
  limitFileSize("0");
  return () => {
    limitFileSize("unlimited");
    fs.rmSync(directory);
    fs.renameSync(`${directory}.backup`, directory);
  };
}

interface ConversationOptions {
  /** Unique to this conversation, so that its usage can be attributed. */
  provider: string;
  random: Random;
  stepCount: number;
  /** Whether no other Pi uses the agent directory, which the disk fault makes unwritable. */
  isOnlyProcess: boolean;
  counters: Counters;
}

/** One Pi conversation, in which each step injects a random fault. */
export async function runConversation(
  fixture: Fixture,
  { provider, random, stepCount, isOnlyProcess, counters }: ConversationOptions,
) {
  const args = ["--provider", provider, "--model", "main"];
  let pi = await startPi(fixture, { args, reloadable: true });
  await pi.prompt("Hello.");
  const { sessionFile, sessionId } = await pi.state();
  const listOwnRuns = () =>
    listStoredIds(fixture)
      .filter((id) => fs.existsSync(join(getRunsDirectory(fixture), id, "run.json")))
      .map((id) => readStoredRun(fixture, id))
      .filter((run) => run.sessionId === sessionId);
  const listRequests = () => fixture.model.requests.filter((request) => getConversationProvider(request) === provider);
  const countSubagentReplies = () =>
    listRequests().filter(({ answeredAt, prompts }) => answeredAt && prompts.some((text) => JOB_PATTERN.test(text)))
      .length;
  /** Excludes the parent's own replies, because Pi does not count an aborted one. */
  const countUnrecordedReplies = () =>
    readJsonLines<{ type: string; usage: { input: number } }>(sessionFile!)
      .filter(({ type }) => type === "usage")
      .reduce((remaining, { usage }) => remaining - usage.input / USAGE.input, countSubagentReplies());
  /** Pi's totals must equal the recorded usage of the subagents plus its own. */
  const hasConsistentTotals = async () => {
    const { tokens } = await pi.stats();
    const parentTokens = readJsonLines<{ message?: { role: string; usage: { input: number } } }>(sessionFile!)
      .map(({ message }) => (message?.role === "assistant" ? message.usage.input : 0))
      .reduce((sum, input) => sum + input, 0);
    return tokens.input === parentTokens + (countSubagentReplies() - countUnrecordedReplies()) * USAGE.input;
  };
  const waitUntilIdle = () => waitUntil(async () => !(await pi.state()).isStreaming);
  /** Answers that the model completed in a step without an interruption. */
  const expectedAnswers: string[] = [];
  let lostInFlight = 0;

  for (let step = 0; step < stepCount; step++) {
    const fault: Fault = random.pick(FAULTS.filter((kind) => isOnlyProcess || kind !== "disk"));
    const isInterrupting = fault !== "none" && fault !== "disk";
    const isOneOf = (...faults: Fault[]) => faults.includes(fault);
    const isBackgroundOnly = isOneOf("cancel", "ming cancel", "ming send", "reload");
    const initial = {
      turns: new Map(listOwnRuns().map(({ subagentId, turn }) => [subagentId, turn])),
      ids: listOwnRuns()
        .sort((a, b) => a.createdAt - b.createdAt)
        .map((run) => run.subagentId),
      requestCount: listRequests().length,
    };
    const calls = makeRandomCalls(random, {
      provider,
      earlierIds: initial.ids,
      mayHang: isOneOf("cancel", "ming cancel", "parent killed"),
      backgroundOnly: isBackgroundOnly,
    });
    const delay = isOneOf("ming send", "worker killed in a turn") ? 0 : random.pick([0, 5, 20, 60, 200, 600]);
    const isPaused = fault === "ming send" || (isInterrupting && random.nextInt(2) === 0);
    incrementCounter(counters, `steps with fault: ${fault}`);
    const undoDiskFault = fault === "disk" ? injectDiskFault(fixture, pi.workers()) : undefined;

    const firstEventIndex = pi.events.length;
    const pendingResults = pi.calls<Partial<RunResult & Batch>>(calls).catch(() => []);
    await pi.next((event) => event.type === "tool_execution_start", firstEventIndex);
    if (isBackgroundOnly) await pendingResults;
    if (fault === "worker killed in a turn") {
      const hasJobRequest = () =>
        listRequests()
          .slice(initial.requestCount)
          .some(({ prompts }) => prompts.some((text) => JOB_PATTERN.test(text)));
      // A refused call makes no request.
      await waitUntil(hasJobRequest, 10_000, 1).catch(() => {});
    }
    if (isInterrupting) await sleep(delay);
    // While replies are paused, usage must be exact. Otherwise a reply may complete just as its connection closes.
    if (isPaused) replyLatches.set(provider, makeLatch());
    if (isPaused) await waitUntil(() => countUnrecordedReplies() === lostInFlight);
    const resumeReplies = () => {
      replyLatches.get(provider)?.open();
      replyLatches.delete(provider);
    };
    const waitForClosedRequests = () => waitUntil(() => listRequests().every((request) => request.closedAt));

    if (fault === "Esc") await pi.abort();
    if (isOneOf("worker killed", "worker killed in a turn")) await Promise.all(pi.workers().map(killAndWait));
    if (fault === "parent killed") {
      await pi.kill();
      await waitForClosedRequests();
      pi = await startPi(fixture, { args: [...args, "--session", sessionFile!], reloadable: true });
    }
    // These faults need a reply to the parent itself.
    if (fault === "cancel" || fault === "reload") resumeReplies();
    // Pi refuses to reload if a notice has just started a turn.
    const tryReload = async () =>
      !(await waitUntilIdle().then(pi.reload)).some(({ type }) => type === "extension_error");
    if (fault === "reload") await waitUntil(tryReload);
    if (isPaused) await sleep(100);
    if (fault !== "ming send") resumeReplies();

    const started = (await pendingResults).flatMap(({ details }, index) =>
      isBackground(calls[index]!) && details ? [details] : [],
    );
    // A call that started nothing has no run whose outcome could be checked.
    for (const { details, text } of await pendingResults)
      assert(details?.status || !/worker (exited|did not start)/.test(text), `a call failed with its worker: ${text}`);
    const getSubagentIds = (details: Partial<RunResult & Batch>) =>
      details.tasks?.map((task) => task.result!.subagentId) ?? details.subagentId ?? [];
    const ids = started.flatMap(getSubagentIds);
    if (fault === "cancel") {
      await pi.calls(
        started.map(({ batchId, subagentId }): Call =>
          batchId ? ["multi_task", { action: "cancel", batchId }] : ["subagent_cancel", { subagentId }],
        ),
      );
    }
    if (fault === "ming cancel")
      await cancelWithCli(
        fixture,
        started.flatMap(({ batchId, subagentId }) => batchId ?? subagentId ?? []),
      );
    if (fault === "ming send")
      incrementCounter(counters, "turns steered by ming", Number(await steerWithCli(fixture, ids, resumeReplies)));
    if (ids.length > 0) await pi.call("subagent_wait", { subagentIds: ids, timeoutMs: 50_000 });
    // The parent must be notified of each result that it did not receive in this step.
    await pi.prompt("Anything new?");
    const unseen =
      fault === "parent killed"
        ? listOwnRuns().filter(
            (run) =>
              !initial.ids.includes(run.subagentId) && !readToolResults(sessionFile!).includes(readReport(run) || "\0"),
          )
        : [];
    for (const { subagentId } of unseen)
      assert(
        fs.readFileSync(sessionFile!, "utf8").includes(`subagentId: ${subagentId}`),
        `${subagentId} was never announced`,
      );
    const unreadIds = [...new Set([...ids, ...unseen.map((run) => run.subagentId)])];
    if (unreadIds.length > 0) await pi.calls(unreadIds.map((subagentId): Call => ["subagent_output", { subagentId }]));
    await waitUntil(async () => !(await pi.state()).isStreaming && listRequests().every((request) => request.closedAt));
    undoDiskFault?.();

    const answered = listRequests()
      .slice(initial.requestCount)
      .filter((request) => request.answeredAt && JOB_PATTERN.test(request.prompts.at(-1) ?? ""));
    if (isOneOf("none", "disk", "reload"))
      expectedAnswers.push(...answered.flatMap((request) => /ANSWER-\d+\./.exec(makeReply(request).text ?? "") ?? []));
    const isExact = isOneOf("none", "disk", "reload", "ming send") || (isPaused && !isBackgroundOnly);
    if (isExact)
      await waitUntil(() => countUnrecordedReplies() === lostInFlight, 10_000).catch(() =>
        assert.fail(`recorded usage differs by ${countUnrecordedReplies() - lostInFlight} replies after: ${fault}`),
      );
    await waitUntilIdle();
    const unrecordedCount = countUnrecordedReplies() - lostInFlight;
    assert(unrecordedCount >= 0, "a reply was recorded twice");
    await waitUntil(hasConsistentTotals, 10_000).catch(() => assert.fail(`Pi's totals differ after: ${fault}`));
    lostInFlight += unrecordedCount;
    incrementCounter(counters, "steps with exact usage", Number(unrecordedCount === 0));
    incrementCounter(counters, "replies that completed during an interruption", unrecordedCount);

    if (isOneOf("parent killed", "disk")) continue;
    const stepRuns = listOwnRuns().filter(({ subagentId, turn }) => initial.turns.get(subagentId) !== turn);
    checkOutcomes(stepRuns, { calls, fault, mayBeCancelled: isOneOf(...CANCELLING_FAULTS), counters });
    await checkUndoAndApply(fixture, stepRuns, { pi, random, counters });
  }

  await pi.quit();
  const text = readToolResults(sessionFile!);
  const countOccurrences = (answer: string) => text.split(answer).length - 1;
  for (const answer of expectedAnswers)
    assert.equal(countOccurrences(answer), 1, `${answer} reached the parent ${countOccurrences(answer)} times`);
  for (const answer of text.match(/ANSWER-\d+\./g) ?? [])
    assert.equal(countOccurrences(answer), 1, `${answer} was delivered twice`);
  for (const run of listOwnRuns().filter(({ status, turn }) => status === "completed" && turn === 1)) {
    assert.equal(
      countOccurrences(/ANSWER-\d+\./.exec(readReport(run))?.[0] ?? formatAnswer("missing")),
      1,
      `the report of ${run.subagentId} was lost`,
    );
  }
  incrementCounter(counters, "replies to subagents", countSubagentReplies());
}

export const replyLatches = new Map<string, ReturnType<typeof makeLatch>>();
const isBackground = ([tool, args]: Call) =>
  tool === "research" || "background" in args || ("action" in args && args.action === "start");
/** After a failed write the report is saved later, and the record has no `reportPath`. */
const readReport = (run: Run) => {
  const path = join(run.runDir, run.turn > 1 ? `turn-${run.turn}` : "", "report.md");
  return fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
};

/** The text of all tool results in the parent's session. */
const readToolResults = (sessionFile: string) =>
  readJsonLines<{ message?: { role: string; content: Array<{ text?: string }> } }>(sessionFile)
    .flatMap(({ message }) => (message?.role === "toolResult" ? message.content.map(({ text }) => text) : []))
    .join("\n");
