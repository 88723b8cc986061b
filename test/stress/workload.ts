// The random workload of the stress test: the parent's tool calls, and the scripted model's reply to each subagent.
import type { Call, ModelRequest, Reply } from "../support/model.ts";

export type Random = ReturnType<typeof makeRandom>;

export function makeRandom(seed: number) {
  let state = seed >>> 0;
  const nextFloat = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  const nextInt = (limit: number) => Math.floor(nextFloat() * limit);
  return { nextInt, pick: <T>(items: readonly T[]) => items[nextInt(items.length)]! };
}

const SUCCESS_BEHAVIORS = ["answers", "reads", "streams", "daemonizes", "writes", "writes", "429", "outage"] as const;
/** These fail on every model and every attempt. */
const FAILURE_BEHAVIORS = ["400", "500", "cut", "length"] as const;
type Behavior = (typeof SUCCESS_BEHAVIORS)[number] | (typeof FAILURE_BEHAVIORS)[number] | "hangs";

export const canComplete = (behavior: Behavior) => SUCCESS_BEHAVIORS.some((candidate) => candidate === behavior);

export const FALLBACK_MODEL = { provider: "other", id: "small" };
/** More than the models and Pi's own retries, so that a job must wait. */
const RATE_LIMITED_REQUEST_COUNT = 5;

/** Matches the last job in a text. It does not match a notice, which quotes prompts as descriptions. */
export const JOB_PATTERN = /^(?!\[subagent-)[^]*job-(\d+):([a-z\d]+)/;
export const formatAnswer = (jobId: number | string) => `ANSWER-${jobId}.`;

export function parseJob(prompt: string) {
  const [, jobId, behavior] = JOB_PATTERN.exec(prompt) as unknown as [string, string, Behavior];
  return { jobId, behavior };
}

const jobProviders = new Map<string, string>();
const jobRequests = new Map<string, ModelRequest[]>();

/** The provider of the conversation that `request` belongs to, also if it went to the fallback model. */
export function getConversationProvider({ prompts, provider }: ModelRequest) {
  const prompt = prompts.findLast((text) => JOB_PATTERN.test(text));
  return prompt === undefined ? provider : jobProviders.get(parseJob(prompt).jobId)!;
}

/** Returns the same reply each time that it is called with one `request`. */
export function makeReply(request: ModelRequest): Reply {
  const index = request.messages.findLastIndex(({ role, text }) => role === "user" && JOB_PATTERN.test(text));
  const { jobId, behavior } = parseJob(request.messages[index]!.text);
  const requests = jobRequests.getOrInsert(jobId, []);
  if (!requests.includes(request)) requests.push(request);
  if (behavior === "429" && requests.indexOf(request) < RATE_LIMITED_REQUEST_COUNT) return { status: 429 };
  if (behavior === "outage" && request.model !== FALLBACK_MODEL.id) return { status: 500 };

  const text = formatAnswer(jobId);
  // A call that was in flight when its worker died is made again.
  const toolResult = request.messages.slice(index).findLast(({ role }) => role === "tool");
  if (toolResult && !/interrupted/i.test(toolResult.text)) return { text };
  const findings = /^- (.*\.md) \(required\)/m.exec(request.prompts.join("\n"))?.[1];
  if (findings && canComplete(behavior)) return { calls: [["write", { path: findings, content: "Found." }]] };
  const replies: Record<Behavior, Reply> = {
    answers: { text },
    429: { text },
    outage: { text },
    reads: { text: "Reading.", calls: [["read", { path: "README.md" }]] },
    streams: { text: `${"Thinking aloud. ".repeat(20)}${text}`, chunks: 20, gapMs: 5 },
    daemonizes: { calls: [["bash", { command: "sleep 999 >/dev/null 2>&1 &" }]] },
    writes: { calls: [["write", { path: `out/${jobId}.txt`, content: jobId }]] },
    hangs: { text: "So far", hang: true },
    cut: { text: "Half a", cut: true },
    length: { text: "Too long", finish: "length" },
    400: { status: 400 },
    500: { status: 500 },
  };
  return replies[behavior];
}

let jobCount = 0;

interface CallOptions {
  provider: string;
  /** The ids that a call may resume or follow up, oldest first. */
  earlierIds: string[];
  /** Whether some subagents run until a fault stops them. */
  mayHang: boolean;
  backgroundOnly: boolean;
}

/** The tool calls of one message of the parent. */
export function makeRandomCalls(
  random: Random,
  { provider, earlierIds, mayHang, backgroundOnly }: CallOptions,
): Call[] {
  const registerJob = (behavior: Behavior) => {
    jobProviders.set(String(++jobCount), provider);
    return `job-${jobCount}:${behavior}`;
  };
  const makePrompt = () => {
    const behavior =
      mayHang && random.nextInt(2)
        ? "hangs"
        : random.pick<Behavior>(random.nextInt(6) ? SUCCESS_BEHAVIORS : FAILURE_BEHAVIORS);
    return registerJob(behavior);
  };
  const pickRole = () => random.pick(["explore", "plan", "review", "review", "implement"]);
  const makeSeveral = <T>(make: (index: number) => T) =>
    Array.from({ length: 2 + random.nextInt(3) }, (_, index) => make(index));
  const makeTasks = () =>
    makeSeveral((index) => ({
      id: `t${index}`,
      kind: random.pick(["implementation", "research"]),
      task: makePrompt(),
      paths: [`out/${jobCount}.txt`],
    }));
  const makeSteps = () => makeSeveral(() => ({ agent: pickRole(), task: makePrompt() }));

  const backgroundCalls: Array<() => Call[]> = [
    () => makeSeveral(() => ["spawn_subagent", { prompt: makePrompt(), role: pickRole(), background: true }]),
    () => [["multi_task", { action: "start", tasks: makeTasks() }]],
    () =>
      ["none", "worktree"].map((isolation) => [
        "spawn_subagent",
        { prompt: registerJob("writes"), role: "implement", isolation, background: true },
      ]),
    () => [["research", { task: makePrompt() }]],
  ];
  const foregroundCalls: Array<() => Call[]> = [
    () => makeSeveral(() => ["spawn_subagent", { prompt: makePrompt(), role: pickRole() }]),
    () => [
      ["spawn_subagent", { prompt: makePrompt(), role: random.pick(["review", "implement"]), isolation: "worktree" }],
    ],
    () => [
      ["spawn_subagent", { prompt: makePrompt(), role: pickRole(), resumeFrom: random.pick(earlierIds.slice(-8)) }],
    ],
    () => [["subagent_followup", { subagentId: random.pick(earlierIds.slice(-3)) ?? "none", task: makePrompt() }]],
    () => [["repo_search", { task: makePrompt() }]],
    () => [["multi_task", { action: "run", tasks: makeTasks() }]],
    () => [["subagent", { tasks: makeSteps() }]],
    () => [["subagent", { chain: makeSteps() }]],
  ];
  return random.pick(backgroundOnly ? backgroundCalls : [...backgroundCalls, ...foregroundCalls])();
}
