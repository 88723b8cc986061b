// This package beside the fastest other subagent package, which is installed into .tools/. Linux only.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Files, type Fixture, readProcFile, ROOT } from "../support/fixture.ts";
import type { Call, Reply } from "../support/model.ts";
import { type Pi, startPi } from "../support/pi.ts";
import { getMedian, type Measurement, measureMedian, SLOW_TOOL_CALL, withFixture, withPi } from "./measure.ts";
import { extensionFiles } from "./roles.ts";

const PEER_NAME = "@tintinweb/pi-subagents";
const PEER_VERSION = "0.19.0";
const INSTALL_DIRECTORY = join(ROOT, ".tools", "peer");
const ROUND_COUNT = Number(process.env.MING_BENCH_ROUNDS ?? 3);
const FILE_COUNT = 20_000;
/** A subagent's model takes this long for each reply in the everyday workloads. It is subtracted. */
const REPLY_MS = 1000;

interface Task {
  role: "explore" | "review" | "implement";
  inWorktree?: boolean;
  calls?: Call[];
}

interface Contender {
  directory: string;
  agentFiles: Files;
  makeCall: (prompt: string, task: Task) => Call;
}

type Figures = Record<string, number>;

const OURS: Contender = {
  directory: ROOT,
  agentFiles: {},
  makeCall: (prompt, { role, inWorktree }) => [
    "spawn_subagent",
    { prompt, role, ...(inWorktree && { isolation: "worktree" }) },
  ],
};

const PEER: Contender = {
  directory: join(INSTALL_DIRECTORY, "node_modules", PEER_NAME),
  agentFiles: {
    "agents/explore.md": "---\ndescription: Explores\ntools: read, grep, find, ls\n---\nExplore.\n",
    "agents/review.md": "---\ndescription: Reviews\ntools: read, grep, find, ls, bash\n---\nReview.\n",
  },
  makeCall: (prompt, { role, inWorktree }) => [
    "Agent",
    {
      prompt,
      description: "task",
      subagent_type: role === "implement" ? "general-purpose" : role,
      run_in_background: false,
      ...(inWorktree && { isolation: "worktree" }),
    },
  ],
};

function installPeer() {
  if (existsSync(PEER.directory)) return;
  const flags = ["--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund"];
  execFileSync("npm", ["install", "--prefix", INSTALL_DIRECTORY, ...flags, `${PEER_NAME}@${PEER_VERSION}`], {
    stdio: ["ignore", 2, 2],
  });
}

/** The proportional set size of all the fixture's processes. */
const getMemoryMb = (fixture: Fixture) =>
  fixture
    .processes()
    .reduce(
      (sum, { pid }) => sum + Number(/^Pss: +(\d+)/m.exec(readProcFile(pid, "smaps_rollup"))?.[1] ?? 0) / 1024,
      0,
    );

/** From the end of the parent's calls to its next request, without the subagents' model time. */
async function measureTasks(
  { pi, fixture, contender }: { pi: Pi; fixture: Fixture; contender: Contender },
  tasks: Task[],
  { replyMs = 0, parentReply = {} }: { replyMs?: number; parentReply?: Reply } = {},
) {
  const prompts = tasks.map(({ calls = [] }) => {
    const prompt = `Task ${crypto.randomUUID()}.`;
    fixture.model.on(prompt, async ({ results }) => {
      if (replyMs > 0) await sleep(replyMs);
      const call = calls[results.length];
      return call ? { calls: [call] } : `Report on ${prompt}`;
    });
    return prompt;
  });
  const firstIndex = fixture.model.requests.length;
  const results = await pi.calls(
    tasks.map((task, index) => contender.makeCall(prompts[index]!, task)),
    parentReply,
  );
  const lost = results.find(({ text }, index) => !text.includes(`Report on ${prompts[index]}`));
  if (lost) throw new Error(`A report is missing from this result: ${lost.text}`);
  const [callRequest, resultRequest] = fixture.model.requests
    .slice(firstIndex)
    .filter(({ prompts }) => prompts.at(-1)?.startsWith("Go ahead"));
  await sleep(300);
  return resultRequest!.at - callRequest!.answeredAt! - replyMs * (1 + (tasks[0]?.calls?.length ?? 0));
}

const measureBareUser = (contender: Contender): Promise<Figures> =>
  withFixture({ packages: [contender.directory], agent: contender.agentFiles }, async (fixture) => {
    const startTime = performance.now();
    const pi = await startPi(fixture);
    const startMs = performance.now() - startTime;
    await pi.prompt("Hello.");
    const context = { pi, fixture, contender };
    const explore: Task = { role: "explore" };
    return {
      "Pi's start-up": startMs,
      "Tokens in each request|": JSON.stringify(fixture.model.requests[0]!.body).length / 4,
      "The first delegation": await measureTasks(context, [explore], { parentReply: SLOW_TOOL_CALL }),
      "A later one": await measureMedian(5, () => measureTasks(context, [explore])),
      "Six at once": await measureMedian(3, () => measureTasks(context, Array(6).fill(explore))),
      "Memory after that|MB": getMemoryMb(fixture),
    };
  });

function measureEverydayUser(contender: Contender): Promise<Figures> {
  const getPath = (index: number) => `lib/${index % 250}/unit${index}.js`;
  const project = Object.fromEntries(
    Array.from({ length: FILE_COUNT }, (_, index) => [getPath(index), `exports.unit${index} = true;\n`.repeat(16)]),
  );
  const agent = { ...extensionFiles, ...contender.agentFiles };
  return withPi({ packages: [contender.directory], agent, project }, async (pi, fixture) => {
    const measure = (tasks: Task[], replyMs = REPLY_MS) =>
      measureTasks({ pi, fixture, contender }, tasks, { replyMs, parentReply: SLOW_TOOL_CALL });
    const makeWriters = (count: number, { inWorktree = false, program = "cat" } = {}) =>
      Array.from({ length: count }, (): Task => {
        const path = `lib/${crypto.randomUUID()}.js`;
        return {
          role: "implement",
          inWorktree,
          calls: [
            ["write", { path, content: "\n" }],
            ["bash", { command: `${program} ${path}` }],
          ],
        };
      });
    const reads = Array.from({ length: 100 }, (_, index): Call => ["read", { path: getPath(index) }]);
    return {
      "The first search": await measure([{ role: "explore", calls: [["grep", { pattern: "unit777 " }]] }]),
      "100 reads": await measure([{ role: "explore", calls: reads }], 0),
      "A reviewer's git log": await measure([{ role: "review", calls: [["bash", { command: "git log -1" }]] }]),
      "A write and a cat": await measure(makeWriters(1)),
      "Three of those": await measure(makeWriters(3)),
      "Memory after those|MB": getMemoryMb(fixture),
      "A write and a command that may write": await measure(makeWriters(1, { program: "touch" })),
      "One in a worktree": await measure(makeWriters(1, { inWorktree: true })),
      "Three in worktrees": await measure(makeWriters(3, { inWorktree: true })),
    };
  });
}

export async function runBenchmark(): Promise<Measurement[]> {
  installPeer();
  const rounds = new Map([OURS, PEER].map((contender) => [contender, [] as Figures[]]));
  for (let round = 0; round < ROUND_COUNT; round++) {
    for (const [contender, figures] of rounds) {
      figures.push({ ...(await measureBareUser(contender)), ...(await measureEverydayUser(contender)) });
    }
  }
  // A key is a name, and a unit after `|` unless it is milliseconds.
  return Object.keys(rounds.get(OURS)![0]!).flatMap((key) => {
    const [name = "", unit] = key.split("|");
    const getValue = (contender: Contender) => getMedian(rounds.get(contender)!.map((figures) => figures[key]!));
    return [
      { name, unit, value: getValue(OURS) },
      { name: `  with ${PEER_NAME}`, unit, value: getValue(PEER) },
    ];
  });
}
