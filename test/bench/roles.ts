// Many role files; and every built-in role for a user who has extensions, a permission gate and skills.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { startPi } from "../support/pi.ts";
import { type Files, ROOT, type Fixture } from "../support/fixture.ts";
import {
  measureInterleaved,
  type Measurement,
  withPi,
  withFixture,
  measureMedian,
  makeSpawnCalls,
  measureToolCalls,
  SLOW_TOOL_CALL,
} from "./measure.ts";

const makeFiles = (count: number, makeEntry: (index: number) => [string, string]): Files =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => makeEntry(index)));

const roleFiles = makeFiles(200, (index) => [
  `agents/role-${index}.md`,
  `---\ndescription: Handles topic number ${index}\ntools: read, grep\n---\n${"Work with care. ".repeat(200)}\n`,
]);

export const extensionFiles: Files = {
  "extensions/gate.ts": `export default (pi) => pi.on("tool_call", (e) => (e.input.path === "secret" ? { block: true } : undefined));`,
  ...makeFiles(4, (index) => [
    `extensions/tool-${index}.ts`,
    `export default (pi) => pi.registerTool({ name: "web_${index}", label: "Web", description: "Looks things up.", parameters: { type: "object" }, execute: async () => ({ content: [], details: {} }) });`,
  ]),
  ...makeFiles(20, (index) => [
    `skills/skill-${index}/SKILL.md`,
    `---\nname: skill-${index}\ndescription: Skill ${index}\n---\nSteps.\n`,
  ]),
};

async function measureRoleFiles(): Promise<Measurement[]> {
  const makeStartupSampler = (fixture: Fixture) => async () => {
    const startTime = performance.now();
    const pi = await startPi(fixture);
    const ms = performance.now() - startTime;
    await pi.quit();
    return ms;
  };
  const [withoutFiles, withFiles] = await withFixture({}, (bareFixture) =>
    withFixture({ agent: roleFiles }, (rolesFixture) =>
      measureInterleaved(7, makeStartupSampler(bareFixture), makeStartupSampler(rolesFixture)),
    ),
  );
  const measureDelegation = (agent: Files) =>
    withPi({ agent }, (pi, fixture) => measureMedian(15, () => measureToolCalls(pi, fixture, makeSpawnCalls(1))));
  return [
    { name: "Pi's start-up", value: withoutFiles },
    { name: "200 role files: added to start-up", value: withFiles - withoutFiles },
    {
      name: "200 role files: added to a delegation",
      value: (await measureDelegation(roleFiles)) - (await measureDelegation({})),
      target: [10, "10 ms"],
    },
  ];
}

export async function runBenchmark(): Promise<Measurement[]> {
  const roles = readdirSync(join(ROOT, "src/roles")).map((file) => file.replace(/\.md$/, ""));
  const withExtensions = await withPi({ agent: extensionFiles }, async (pi, fixture) => {
    fixture.model.on("Task", ({ prompts, results }) => {
      const path = /^- (.*findings\.md)/m.exec(prompts[0]!)?.[1];
      return path && results.length === 0 ? { calls: [["write", { path, content: "Found." }]] } : "Done.";
    });
    const measurements: Measurement[] = [
      {
        name: "with extensions: the first",
        value: await measureToolCalls(pi, fixture, makeSpawnCalls(1), SLOW_TOOL_CALL),
      },
    ];
    for (const role of roles) {
      measurements.push({
        name: `with extensions: ${role}`,
        value: await measureMedian(3, () => measureToolCalls(pi, fixture, makeSpawnCalls(1, { role }), SLOW_TOOL_CALL)),
      });
    }
    measurements.push({
      name: "with extensions: three implement at once",
      value: await measureToolCalls(pi, fixture, makeSpawnCalls(3, { role: "implement" }), SLOW_TOOL_CALL),
    });
    const tasks = ["a", "b", "c"].map((id) => ({ id, task: "Task.", paths: [id] }));
    measurements.push({
      name: "with extensions: a batch of three",
      value: await measureToolCalls(pi, fixture, [["multi_task", { action: "run", tasks }]], { writing: 6000 }),
    });
    return measurements;
  });
  return [...(await measureRoleFiles()), ...withExtensions];
}
