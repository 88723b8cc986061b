import * as Command from "effect/cli/Command";
import * as Effect from "effect/Effect";
import { RESEARCH_CAP_MS } from "../../src/domain/config/Limits.ts";
import { expandPath } from "../../src/shared/Paths.ts";
import { makeDurationFlag, makeOptionalArgument, makeOptionalTextFlag, modelFlag, projectFlags } from "../Flags.ts";
import { readPrompt } from "../Input.ts";
import { refuseNestedCall, runSubagentJob } from "../Jobs.ts";

export const researchCommand = Command.make(
  "research",
  {
    question: makeOptionalArgument("QUESTION", "The question; read from standard input if omitted or -"),
    findings: makeOptionalTextFlag("findings", {
      metavar: "FILE",
      description: "The output file; an existing file keeps its content",
    }),
    timeoutMs: makeDurationFlag("timeout", {
      description: "The time limit",
      expected: "a duration such as 90s or 20m, up to 60m",
      isAllowed: (durationMs) => durationMs > 0 && durationMs <= RESEARCH_CAP_MS,
    }),
    model: modelFlag,
    project: projectFlags,
  },
  Effect.fnUntraced(function* ({ question, findings, timeoutMs, model, project }) {
    yield* refuseNestedCall;
    const prompt = yield* readPrompt(question);
    const findingsPath = findings === undefined ? undefined : expandPath(findings, process.cwd());
    yield* runSubagentJob({ prompt, model, purpose: { _tag: "Research", findingsPath, capMs: timeoutMs } }, project);
  }),
).pipe(
  Command.withDescription("Research a question and save cited findings to a file"),
  Command.withExamples([
    { command: 'ming research "Is SQLite in WAL mode safe on NFS?" --findings notes/wal.md --timeout 20m' },
  ]),
);
