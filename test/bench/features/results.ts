// Citation checks, structured answers, long transcripts and forks.
import { appendFileSync, readFileSync } from "node:fs";
import type { Call } from "../../support/model.ts";
import type { Measurement } from "../measure.ts";
import { formatNumber, getSourcePath, makeSourceFiles, makeSourceText, withSession } from "./session.ts";

const FILE_COUNT = 20_000;

const FINDINGS_SCHEMA = {
  type: "object",
  required: ["findings"],
  properties: {
    findings: {
      type: "array",
      items: {
        type: "object",
        required: ["location", "severity"],
        properties: { location: { type: "string" }, severity: { enum: ["low", "high"] }, summary: { type: "string" } },
      },
    },
  },
};

/** A third have the whole path, a third only the file's name, and a third name a file that does not exist. */
const makeCitation = (index: number) =>
  `${[getSourcePath(index), `file${index}.ts`, `src/absent${index}/index.ts`][index % 3]}:1`;

const measureReports = () =>
  withSession({ project: makeSourceFiles(FILE_COUNT, 1) }, async (session) => {
    const { fixture, measureCall } = session;
    const pi = await session.startWarmPi();
    for (const count of [500, 5000]) {
      const citations = Array.from({ length: count }, (_, index) => makeCitation(index));
      fixture.model.on("Cite.", citations.map((citation) => `- \`${citation}\` lacks a check.`).join("\n"));
      await measureCall(`a report with ${formatNumber(count)} citations`, pi, ["spawn_subagent", { prompt: "Cite." }]);

      const findings = citations.map((location) => ({ location, severity: "low", summary: "It lacks a check." }));
      fixture.model.on("Answer.", { calls: [["structured_output", { findings }]] }, "Done.");
      await measureCall(`a structured answer with ${formatNumber(count)} items`, pi, [
        "spawn_subagent",
        { prompt: "Answer.", outputSchema: JSON.stringify(FINDINGS_SCHEMA) },
      ]);
    }
  });

/** The parent's conversation has `callCount` reads of 4 KB, which is 1,000 tokens each. */
const measureFork = (callCount: number) =>
  withSession({ project: { "code.ts": makeSourceText(0, 100) } }, async (session) => {
    const { fixture, measure, measureCall, measureMing } = session;
    const label = `${formatNumber(2 * callCount)} messages`;
    const firstPi = await session.startPi();
    await firstPi.call("read", { path: "code.ts" });
    const { sessionFile } = await firstPi.state();
    await firstPi.quit();
    const entries = readFileSync(sessionFile!, "utf8").trimEnd().split("\n");
    const callAndResult = entries.filter((line) => line.includes("call_"));
    let parentId = (JSON.parse(entries.at(-1)!) as { id: string }).id;
    const copies = Array.from({ length: 2 * callCount }, (_, index) => {
      const entry = JSON.parse(callAndResult[index % 2]!.replaceAll("call_", `call_${index >> 1}_`)) as object;
      return `${JSON.stringify({ ...entry, parentId, id: (parentId = `copy${index}`) })}\n`;
    });
    appendFileSync(sessionFile!, copies.join(""));

    const pi = await session.startWarmPi("--continue");
    await measure(`${label}: Pi's own turn`, () => pi.call("read", { path: "code.ts" }));
    const makeResumeCall = (resumeFrom: string): Call => ["spawn_subagent", { prompt: "Go on.", resumeFrom }];
    fixture.model.on("Go on.", "Done.");
    const { subagentId } = (await measureCall(`${label}: a fork`, pi, makeResumeCall("parent"))).details;
    await measureCall(`${label}: resumeFrom`, pi, makeResumeCall(subagentId));
    await measure(`${label}: /subagents tail`, () => pi.prompt(`/subagents tail ${subagentId}`));
    await measureMing(`${label}: ming show --transcript`, "show", subagentId, "--transcript");
  });

export const runBenchmark = async (): Promise<Measurement[]> => [
  ...(await measureReports()),
  ...(await measureFork(100)),
  ...(await measureFork(1000)),
];
