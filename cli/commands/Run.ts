import * as Command from "effect/cli/Command";
import * as Flag from "effect/cli/Flag";
import * as Effect from "effect/Effect";
import {
  makeOptionalArgument,
  makeOptionalTextFlag,
  makeSwitch,
  makeTextFlag,
  modelFlag,
  projectFlags,
  thinkingFlag,
} from "../Flags.ts";
import { limitFlags, toLimits } from "../LimitFlags.ts";
import { readOutputSchema, readPrompt } from "../Input.ts";
import { refuseNestedCall, runSubagentJob } from "../Jobs.ts";

export const runCommand = Command.make(
  "run",
  {
    prompt: makeOptionalArgument("PROMPT", "The task; read from standard input if omitted or -"),
    role: makeOptionalTextFlag("role", {
      metavar: "ROLE",
      description: 'The role, by default explore; "ming roles" lists them',
    }),
    model: modelFlag,
    thinking: thinkingFlag,
    relevantFiles: makeTextFlag("file", {
      metavar: "PATH",
      description: "A file to start from; may be repeated",
    }).pipe(Flag.atLeast(0)),
    constraints: makeTextFlag("constraint", {
      metavar: "TEXT",
      description: "A constraint on the task; may be repeated",
    }).pipe(Flag.atLeast(0)),
    expectedOutput: makeOptionalTextFlag("expect", { metavar: "TEXT", description: "What the report should contain" }),
    schemaFile: makeOptionalTextFlag("schema", {
      metavar: "FILE",
      description: "A JSON Schema that the structured answer must match",
    }),
    verifyCommand: makeOptionalTextFlag("verify", {
      metavar: "COMMAND",
      description: "A shell command that must succeed when the subagent finishes",
    }),
    worktree: makeSwitch("worktree", "Work on a new branch, in a separate Git worktree"),
    dirty: makeSwitch("dirty", "Start the worktree from the uncommitted work; implies --worktree"),
    resumeFrom: makeOptionalTextFlag("resume-from", {
      metavar: "ID",
      description: "Start from the transcript of a run that has ended",
    }),
    limitValues: limitFlags,
    project: projectFlags,
  },
  Effect.fnUntraced(function* ({ project, schemaFile, limitValues, ...request }) {
    yield* refuseNestedCall;
    const outputSchema = schemaFile === undefined ? undefined : yield* readOutputSchema(schemaFile);
    const prompt = yield* readPrompt(request.prompt);
    const limits = toLimits(limitValues);
    const worktree = request.worktree || request.dirty;
    // A resumed run keeps its working directory, unless `--cwd` names the project explicitly.
    const overridesDirectory = request.resumeFrom !== undefined && project.cwd !== undefined && !worktree;
    const resumeFlags = Object.entries({
      "--model": request.model,
      "--thinking": request.thinking,
    }).flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]));
    yield* runSubagentJob(
      { ...request, prompt, outputSchema, limits, worktree, cwd: overridesDirectory ? "." : undefined },
      { ...project, resumeFlags },
    );
  }),
).pipe(
  Command.withDescription("Delegate one task to a subagent and print its report"),
  Command.withExamples([
    { command: 'ming run "Where are requests authenticated?"' },
    { command: 'ming run --role review "Review the uncommitted changes"' },
    { command: 'ming run --role implement --worktree --file src/log.ts "Add a level to each log line"' },
    { command: 'ming run --resume-from 3f9a --role plan "Now plan the fix"' },
    { command: 'ming run --role implement --verify "npm test" "Fix the failing test"' },
    { command: 'ming run --role review --schema verdict.json --json "Review the last commit"' },
    { command: 'ming run --timeout 10m --max-cost 0.50 "Find the slowest test"' },
    { command: "ming run --json < task.md" },
  ]),
);
