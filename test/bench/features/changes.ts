// Receipts, diff, undo and apply, through the tool, `ming` and the console; and the sandbox of a batch.
import { join } from "node:path";
import { type Files, writeFiles } from "../../support/fixture.ts";
import type { Reply } from "../../support/model.ts";
import type { Measurement } from "../measure.ts";
import { formatNumber, getSourcePath, makeSourceFiles, makeSourceText, type Session, withSession } from "./session.ts";

/** Changes every tenth line, as a codemod does. */
const REWRITE_COMMAND = "find packages -name '*.ts' | xargs sed -i '0~10s/compute/calculate/'";

const makeCommandStep = (command: string): Reply => ({ calls: [["bash", { command }]] });

async function measureConsole({ measure, startScreen }: Session, label: string) {
  const screen = await startScreen();
  await screen.submit("/subagents");
  await screen.waitForText("› rewrite");
  await measure(`${label}: console, diff`, () => screen.press("v").then(() => screen.waitForText("Changes of")));
  await measure(`${label}: console, undo`, async () => {
    await screen.press("u");
    await screen.waitForText("Undo the changes");
    await screen.press("y");
    await screen.waitForText("Undid");
  });
}

const measureChanges = (label: string, project: Files) =>
  withSession({ project }, async (session) => {
    const { fixture, measureCall, measureMing } = session;
    const pi = await session.startWarmPi();
    fixture.model.on("Rewrite.", makeCommandStep(REWRITE_COMMAND), "Done.");
    const { details } = await measureCall(`${label}: a command and its receipt`, pi, [
      "spawn_subagent",
      { role: "implement", prompt: "Rewrite.", description: "rewrite" },
    ]);
    const { subagentId } = details;
    // A later edit, which needs a content merge.
    fixture.write({ [getSourcePath(0)]: `// A later edit.\n${fixture.read(getSourcePath(0))}` });
    for (const action of ["diff", "undo"]) {
      await measureCall(`${label}: subagent_changes, ${action}`, pi, ["subagent_changes", { subagentId, action }]);
    }
    await pi.quit();
    for (const command of ["diff", "apply"]) await measureMing(`${label}: ming ${command}`, command, subagentId);
    await measureConsole(session, label);
  });

/** Three tasks claim `pathCount` directories each. One creates 10,000 files, and then each runs ten commands. */
const measureBatch = (pathCount: number) =>
  withSession({ project: makeSourceFiles(1000, 1) }, async (session) => {
    const { fixture } = session;
    const pi = await session.startWarmPi();
    const tasks = ["a", "b", "c"].map((id) => {
      const paths = Array.from({ length: pathCount }, (_, index) => `packages/pkg${index % 20}/src/${id}${index}`);
      const firstStep = makeCommandStep(
        `mkdir ${paths[0]} && cd ${paths[0]} && seq ${id === "a" ? 10_000 : 1} | xargs touch`,
      );
      const laterSteps = Array.from({ length: 10 }, (_, index) => makeCommandStep(`echo ${index} >> ${paths[0]}/1`));
      fixture.model.on(`[${id}]`, firstStep, ...laterSteps, "Done.");
      return { id, task: `[${id}]`, paths };
    });
    const name = `a batch, 10,000 new files, ${pathCount} paths each`;
    await session.measureCall(name, pi, ["multi_task", { action: "run", tasks }]);
  });

/** A reviewer's commands in a monorepo, where the sandbox leaves the directory of each manifest open. */
const measureSandbox = (packageCount: number) => {
  const names = ["package.json", "README.md", "src/index.ts"];
  const paths = Array.from({ length: packageCount }, (_, index) => names.map((name) => `packages/p${index}/${name}`));
  return withSession({ project: Object.fromEntries(paths.flat().map((path) => [path, "{}"])) }, async (session) => {
    const pi = await session.startWarmPi();
    session.fixture.model.on("Review.", ({ results }) =>
      results.length < 10 ? makeCommandStep(`echo $((${results.length}))`) : "Done.",
    );
    const name = `ten sandboxed commands, ${formatNumber(packageCount)} packages`;
    await session.measureCall(name, pi, ["spawn_subagent", { role: "review", prompt: "Review." }]);
  });
};

/** The first command in a checkout, and a worktree of it that gets `node_modules` and is applied. */
const measureCheckout = (fileCount: number) =>
  withSession({ project: { ...makeSourceFiles(fileCount, 1), ".gitignore": "node_modules\n" } }, async (session) => {
    const { fixture, measureCall } = session;
    const label = `a checkout of ${formatNumber(fileCount)} files`;
    writeFiles(join(fixture.cwd, "node_modules"), makeSourceFiles(fileCount / 2, 1));
    const pi = await session.startWarmPi();
    fixture.model.on("Add.", makeCommandStep("echo $RANDOM > $RANDOM.txt"), "Done.");
    const call = { role: "implement", prompt: "Add." };
    await measureCall(`${label}: the first command`, pi, ["spawn_subagent", call]);
    const { details } = await measureCall(`${label}: a worktree`, pi, [
      "spawn_subagent",
      { ...call, isolation: "worktree-dirty" },
    ]);
    for (const action of ["apply", "discard"]) {
      await measureCall(`${label}: ${action}`, pi, ["subagent_changes", { subagentId: details.subagentId, action }]);
    }
  });

export async function runBenchmark(): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for (const fileCount of [1000, 10_000]) {
    measurements.push(...(await measureChanges(`${formatNumber(fileCount)} files`, makeSourceFiles(fileCount, 20))));
  }
  for (const fileCount of [1, 10]) {
    const files = Array.from({ length: fileCount }, (_, index) => [
      getSourcePath(index),
      makeSourceText(index, 100_000),
    ]);
    measurements.push(...(await measureChanges(`${fileCount} × 4 MB`, Object.fromEntries(files) as Files)));
  }
  for (const pathCount of [40, 256]) measurements.push(...(await measureBatch(pathCount)));
  for (const fileCount of [2000, 20_000]) measurements.push(...(await measureCheckout(fileCount)));
  for (const packageCount of [100, 1000]) measurements.push(...(await measureSandbox(packageCount)));
  return measurements;
}
