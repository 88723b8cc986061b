// test/fixtures/format-1 is an agent directory that release 0.1.0 (commit 66b8a6e) wrote, with a scripted model.
// Only paths and the host name were replaced. It stands for users' stored data: never edit or regenerate it.
import { readdirSync, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { join, relative } from "node:path";
import { ROOT, writeFiles } from "./fixture.ts";

const FIXTURE_DIRECTORY = join(ROOT, "test/fixtures/format-1");

export const FORMAT_1_IDS = {
  completed: "a47a662e",
  followUp: "baddd621",
  failed: "60c4f8e6",
  cancelled: "714eea23",
  worktree: "7b6e94aa",
  receipt: "811762dc",
  outputs: "262d4ff6",
  research: "72faa418",
  batch: "84b17918",
  /** Its record says `running`: its process received SIGKILL. */
  killed: "53f98346",
} as const;

/** Copies the fixture to `agentDir`, as if it had been recorded on this host for the project `cwd`. */
export function installFormat1Fixture({ agentDir, cwd }: { agentDir: string; cwd: string }) {
  for (const entry of readdirSync(FIXTURE_DIRECTORY, { recursive: true, withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const file = join(entry.parentPath, entry.name);
    const content = readFileSync(file, "utf8")
      .replaceAll("/fixture/home/.pi/agent", agentDir)
      .replaceAll("/fixture/project", cwd)
      .replaceAll("fixture-host", hostname());
    writeFiles(agentDir, { [relative(FIXTURE_DIRECTORY, file)]: content });
  }
}
