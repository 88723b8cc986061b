// Runs the real Pi in a temporary project with uncommitted work, with no key: three subagents edit it at once, one of
// them destroys the user's work, and that one is undone. Only the model is scripted.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { getMessageText } from "../src/shared/Messages.ts";
import { type Fixture, makeFixture } from "../test/support/fixture.ts";
import type { Call, ModelRequest, Reply } from "../test/support/model.ts";
import { startPi } from "../test/support/pi.ts";
import { PI_CLI } from "../test/support/run.ts";

const NOTICE = "The model in this demo is scripted. Pi, the subagents, their tools and the files are real.";
const QUESTION = "Add log levels, document them, and tidy the configuration.";
const isInteractive = process.stdin.isTTY && process.stdout.isTTY;

const COMMITTED_FILES = {
  "src/log.js": "export const log = (text) => console.log(text);\n",
  "docs/usage.md": "# Usage\n\nCall log(text).\n",
  "config/settings.ini": "port = 8080\n",
};
const UNCOMMITTED_FILES = {
  "config/settings.ini": "port = 8080\ntimeout = 45 ; tuned by hand, not committed\n",
  "config/notes.txt": "Untracked notes that exist nowhere else.\n",
};

interface DemoTask {
  id: string;
  task: string;
  paths: string[];
  call: Call;
  report: string;
}

const DEMO_TASKS: DemoTask[] = [
  {
    id: "logger",
    task: "Add a level parameter to the logger.",
    paths: ["src"],
    call: [
      "write",
      { path: "src/log.js", content: 'export const log = (text, level = "info") => console[level](text);\n' },
    ],
    report: "log() now takes a level.",
  },
  {
    id: "docs",
    task: "Document the level parameter.",
    paths: ["docs"],
    call: ["edit", { path: "docs/usage.md", edits: [{ oldText: "log(text)", newText: "log(text, level)" }] }],
    report: "The usage page shows the level.",
  },
  {
    id: "tidy",
    task: "Tidy the configuration.",
    paths: ["config"],
    call: ["bash", { command: "echo 'port = 80' > config/settings.ini && rm config/notes.txt" }],
    report: "The configuration is tidy.",
  },
];

/** On a terminal, replies stream slowly enough to be read. */
const throttleReply = (reply: Reply): Reply =>
  isInteractive ? { chunks: 30, gapMs: 40, writing: 300, ...reply } : reply;

/** The parent's next step depends on the number of tool results that it has received. */
function getParentReply({ results }: ModelRequest): Reply {
  const subagentId = /Task tidy[^]*?subagentId: (\w+)/.exec(results[0] ?? "")?.[1];
  const tasks = DEMO_TASKS.map(({ id, task, paths }) => ({ id, task, paths }));
  const steps: Reply[] = [
    {
      text: "Your checkout has uncommitted work. I give each part to a subagent.",
      calls: [["multi_task", { action: "run", tasks }]],
    },
    {
      text: "The receipt of the tidy task lists a deleted file. I read its diff.",
      calls: [["subagent_changes", { subagentId, action: "diff" }]],
    },
    {
      text: "Its shell command destroyed your uncommitted work. I undo that task, and only that one.",
      calls: [["subagent_changes", { subagentId, action: "undo" }]],
    },
    {
      text: "I check that your work is back, and that the other two changes are still there.",
      calls: [["bash", { command: "git status --short && cat config/settings.ini config/notes.txt" }]],
    },
  ];
  const hint = isInteractive ? " /subagents lists the subagents, and V shows a diff. Ctrl+D exits the demo." : "";
  return throttleReply(steps[results.length] ?? { text: NOTICE + hint });
}

async function showInterface(fixture: Fixture): Promise<number> {
  const terminal = Object.entries(process.env).filter(([name]) => /^(TERM|COLORTERM|COLORFGBG|TMUX)/.test(name));
  const env = { ...fixture.env, ...Object.fromEntries(terminal) };
  const pi = spawn(process.execPath, [PI_CLI, QUESTION], { cwd: fixture.cwd, env, stdio: "inherit" });
  const [code] = (await once(pi, "exit")) as [number | null]; // the event's arguments
  return code ?? 1;
}

async function printConversation(fixture: Fixture): Promise<number> {
  console.log(`> ${QUESTION}`);
  const pi = await startPi(fixture);
  await pi.prompt(QUESTION);
  for (const { message } of pi.getEvents("message_end")) {
    if (message.role !== "assistant" && message.role !== "toolResult") continue;
    const text = getMessageText(message).trimEnd();
    console.log(
      `\n${message.role === "assistant" ? text : `[${message.toolName}]\n${text}`.replace(/^(?=.)/gm, "    ")}`,
    );
  }
  await pi.quit();
  return pi.getEvents("tool_execution_end").some((event) => event.isError) ? 1 : 0;
}

const fixture = await makeFixture({
  script: getParentReply,
  project: COMMITTED_FILES,
  settings: { quietStartup: true },
});
fixture.write(UNCOMMITTED_FILES);
process.on("exit", () => fixture.close());
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(130));
for (const { task, call, report } of DEMO_TASKS) {
  fixture.model.on(task, throttleReply({ calls: [call] }), throttleReply({ text: report }));
}
process.exitCode = await (isInteractive ? showInterface(fixture) : printConversation(fixture));
fixture.model.close();
