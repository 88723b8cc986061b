// `npm run bench [-- GROUP...]`, on an otherwise idle machine. Exits with 1 if a measurement exceeds its target.
import { cpus } from "node:os";
import type { Measurement } from "./measure.ts";

const GROUPS: Record<string, () => Promise<{ runBenchmark: () => Promise<Measurement[]> }>> = {
  peer: () => import("./peer.ts"),
  tools: () => import("./tools.ts"),
  roles: () => import("./roles.ts"),
  repository: () => import("./repository.ts"),
  checkpoints: () => import("./checkpoints.ts"),
  scale: () => import("./scale.ts"),
  "features/changes": () => import("./features/changes.ts"),
  "features/prune": () => import("./features/prune.ts"),
  "features/results": () => import("./features/results.ts"),
  "features/runs": () => import("./features/runs.ts"),
  cli: () => import("./cli.ts"),
  console: () => import("./console.ts"),
  soak: () => import("./soak.ts"),
};

const MAX_DELAY_MS = 100;

/** `features` selects each of its parts. */
const findGroups = (name: string) => Object.keys(GROUPS).filter((group) => `${group}/`.startsWith(`${name}/`));

const requestedGroups = process.argv.slice(2).flatMap(findGroups);
const unknownGroup = process.argv.slice(2).find((name) => findGroups(name).length === 0);
if (unknownGroup !== undefined) {
  console.error(`Unknown benchmark group "${unknownGroup}". Expected one of: ${Object.keys(GROUPS).join(", ")}.`);
  process.exit(2);
}
const defaultGroups = Object.keys(GROUPS).filter((group) => group !== "soak");

const formatValue = (value: number, unit = "ms") =>
  `${value.toFixed(unit === "" || Math.abs(value) >= 100 ? 0 : 1)} ${unit}`.trim();

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}. The model is scripted. Medians.`);
for (const group of requestedGroups.length > 0 ? requestedGroups : defaultGroups) {
  console.log(`\n${group}`);
  const { runBenchmark } = await GROUPS[group]!();
  for (const { name, value, unit, target, delayMs } of await runBenchmark()) {
    const isMissed = target !== undefined && value > target[0];
    const isBlocking = delayMs !== undefined && delayMs > MAX_DELAY_MS;
    if (isMissed || isBlocking) process.exitCode = 1;
    const delay =
      delayMs === undefined ? "" : `${isBlocking ? "MISSED" : "ok"}: blocks Pi for ${formatValue(delayMs)}  `;
    const result = target
      ? `${isMissed ? "MISSED" : "ok"}: at most ${formatValue(target[0], unit)} (${target[1]})`
      : "";
    console.log(`  ${name.padEnd(56)}${formatValue(value, unit).padStart(11)}  ${delay}${result}`.trimEnd());
  }
}
