// `/subagents run <role> <task>`: starts a background subagent without a request to the parent's model.
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import * as Effect from "effect/Effect";
import { Capabilities } from "../../../services/Capabilities.ts";
import { Subagents } from "../../../services/Subagents.ts";
import { Refused } from "../../domain/Errors.ts";
import { escapeControlCharacters } from "../../shared/Text.ts";

/** `argumentText` follows the word `run`. The task keeps its case and its line breaks. */
export const startFromCommand = Effect.fnUntraced(function* (argumentText: string) {
  const subagents = yield* Subagents;
  const [, role, prompt] = /^(\S+)\s+(.+)$/s.exec(argumentText.trim()) ?? [];
  if (role === undefined || prompt === undefined) {
    return yield* new Refused({
      problem: '"run" takes a role and a task.',
      fix: "For example: /subagents run explore Where are requests authenticated?",
    });
  }
  const job = yield* subagents.spawn({ role, prompt }, true);
  const run = yield* job.progress;
  const summary = `Started ${run.subagentId} (${run.role}) in the background. Alt+A shows it.`;
  return escapeControlCharacters([summary, ...run.notes].join("\n"));
});

export const completeRole = (prefix: string): Effect.Effect<Array<AutocompleteItem>, never, Capabilities> =>
  Capabilities.use((capabilities) => capabilities.rules(false)).pipe(
    Effect.map(({ catalog }) => catalog.entries.filter(({ name }) => name.startsWith(prefix.toLowerCase()))),
    Effect.map((entries) => entries.map(({ name }) => ({ value: `run ${name} `, label: name }))),
    Effect.orElseSucceed(() => []),
  );
