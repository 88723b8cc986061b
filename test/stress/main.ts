// `npm run stress [-- --seed N --runs N]`: runs episodes from `--seed` upward until `--runs` runs exist, and checks the
// stored runs and the processes after each. The seed determines the choices, not the timing.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import type { SettledEvent } from "../../src/domain/Events.ts";
import type { Run } from "../../src/domain/Run.ts";
import { isHeld } from "../../src/shared/Activity.ts";
import { isSettled } from "../../src/shared/Status.ts";
import { makeFixture } from "../support/fixture.ts";
import { runMing } from "../support/run.ts";
import { getRunsDirectory, listStoredIds } from "../support/subagents.ts";
import { waitUntil } from "../support/wait.ts";
import { readJsonLines, replyLatches, runConversation } from "./conversation.ts";
import { type Counters, incrementCounter } from "./counters.ts";
import { FALLBACK_MODEL, getConversationProvider, JOB_PATTERN, makeRandom, makeReply } from "./workload.ts";

const STEPS_PER_EPISODE = 8;

/** Logs each `ming:settled`. */
const SETTLED_LOGGER = `import { appendFileSync } from "node:fs";
export default (pi) => pi.events.on("ming:settled", (event) => appendFileSync(process.env.HOME + "/settled.jsonl", JSON.stringify(event) + "\\n"));`;

async function runEpisode(seed: number, counters: Counters) {
  const fixture = await makeFixture({
    // The disk fault sets RLIMIT_FSIZE. Without a listener for SIGXFSZ, Pi exits on it, which a full disk does not cause.
    env: { NODE_OPTIONS: "--import=data:text/javascript,process.on('SIGXFSZ',()=>{})" },
    agent: { "extensions/settled-logger.ts": SETTLED_LOGGER },
    settings: { retry: { enabled: true, maxRetries: 1, baseDelayMs: 20, maxAgentDelayMs: 200 } },
    // Every other episode has third-party code in its subagents, and so dedicated workers.
    subagents: {
      slots: 3,
      fallbackModels: [`${FALLBACK_MODEL.provider}/${FALLBACK_MODEL.id}`],
      excludeExtensions: seed % 2 ? ["*"] : ["settled-logger"],
    },
  });
  fixture.model.on(JOB_PATTERN, (request) => ({
    ...makeReply(request),
    get hold() {
      return replyLatches.get(getConversationProvider(request));
    },
  }));
  try {
    const providers = seed % 3 === 0 ? ["scripted", "other"] : ["scripted"];
    await Promise.all(
      providers.map((provider, index) =>
        runConversation(fixture, {
          provider,
          random: makeRandom(seed * 7919 + index * 104729),
          stepCount: STEPS_PER_EPISODE,
          isOnlyProcess: providers.length === 1,
          counters,
        }),
      ),
    );
    await waitUntil(() => fixture.processes().length === 0, 20_000).catch(() =>
      assert.fail(`leaked processes: ${JSON.stringify(fixture.processes())}`),
    );

    const settled = readJsonLines<SettledEvent>(join(fixture.home, "settled.jsonl"));
    const keys = settled.map(({ subagentId, turn }) => `${subagentId}/${turn}`);
    assert.equal(new Set(keys).size, keys.length, "a turn settled twice");
    const { stdout } = await runMing(fixture, ["list", "--json"]);
    const runs = JSON.parse(stdout) as Run[];
    assert.equal(
      runs.length,
      listStoredIds(fixture).filter((id) => fs.existsSync(join(getRunsDirectory(fixture), id, "run.json"))).length,
      "a record is damaged",
    );
    for (const run of runs) {
      assert(isSettled(run) && !isHeld(run), `${run.subagentId} is still live`);
      const event = settled.find(({ subagentId, turn }) => subagentId === run.subagentId && turn === run.turn);
      if (event)
        assert.equal(run.status, event.status, `${run.subagentId} has a stored status that differs from its event`);
      incrementCounter(counters, `runs ${run.status}`);
    }
    incrementCounter(counters, "runs", runs.length);
    incrementCounter(counters, "episodes with two Pi processes", providers.length - 1);
  } catch (cause) {
    const copy = fs.mkdtempSync(join(tmpdir(), "ming-stress-"));
    fs.cpSync(fixture.home, copy, { recursive: true });
    throw new Error(`The episode with seed ${seed} failed. Its conversations and runs are in ${copy}.`, { cause });
  } finally {
    fixture.close();
  }
}

const { values } = parseArgs({
  options: { seed: { type: "string", default: "1" }, runs: { type: "string", default: "300" } },
});
const firstSeed = Number(values.seed);
const minRunCount = Number(values.runs);
const totals: Counters = {};
for (let seed = firstSeed; (totals.runs ?? 0) < minRunCount && seed < firstSeed + minRunCount; seed++)
  await runEpisode(seed, totals);

for (const name of Object.keys(totals).sort()) console.log(`${name.padEnd(52)}${String(totals[name]).padStart(6)}`);
assert((totals.runs ?? 0) >= minRunCount, `expected at least ${minRunCount} runs, but ${totals.runs} were stored`);
assert(totals["runs completed"], "no run completed");
