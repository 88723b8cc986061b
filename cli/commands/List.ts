import * as Command from "effect/cli/Command";
import * as Flag from "effect/cli/Flag";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { RunStore } from "../../services/RunStore.ts";
import { type Run, Status } from "../../src/domain/Run.ts";
import { expandPath, isInside, resolveRealPath } from "../../src/shared/Paths.ts";
import { escapeControlCharacters } from "../../src/shared/Text.ts";
import { jsonFlag, makeCountFlag, makeOptionalTextFlag } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { printError, printJson, printText } from "../Output.ts";
import { formatRunTable } from "../RunTable.ts";

/** Resolves each distinct project path once. */
const filterByProject = (runs: ReadonlyArray<Run>, directory: string): ReadonlyArray<Run> => {
  const root = resolveRealPath(expandPath(directory, process.cwd()));
  const projects = new Set(runs.map((run) => run.project));
  const matchingProjects = new Set(projects.values().filter((project) => isInside(resolveRealPath(project), root)));
  return runs.filter((run) => matchingProjects.has(run.project));
};

export const listCommand = Command.make(
  "list",
  {
    status: Flag.Literals("status", Status.literals).pipe(
      Flag.withMetavar("STATUS"),
      Flag.withDescription("Only runs with this status"),
      Flag.withDefault(undefined),
    ),
    project: makeOptionalTextFlag("project", {
      metavar: "DIR",
      description: "Only runs that were started in this directory or below it",
    }),
    limit: makeCountFlag("limit", "Only the newest N runs"),
    json: jsonFlag,
  },
  Effect.fnUntraced(function* ({ status, project, limit, json }) {
    const store = yield* RunStore;
    const listing = yield* store.list;
    const runsWithStatus = listing.runs.filter((run) => status === undefined || run.status === status);
    const runs = project === undefined ? runsWithStatus : filterByProject(runsWithStatus, project);
    for (const { error } of listing.damaged) yield* printError(`Skipped: ${escapeControlCharacters(error.message)}`);
    if (json) return yield* printJson(runs.slice(0, limit));
    if (runs.length === 0)
      return yield* printError(listing.runs.length === 0 ? "No runs are stored." : "No run matches.");
    yield* printText(formatRunTable(runs, yield* Clock.currentTimeMillis, limit));
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("List the stored runs, newest first"),
  Command.withExamples([{ command: "ming list" }, { command: "ming list --status failed --project ." }]),
);
