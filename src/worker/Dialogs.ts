// The UI of a subagent's extensions. Dialogs and notifications are forwarded to the parent.
import type { ExtensionUIContext, ExtensionUIDialogOptions } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import type * as Latch from "effect/Latch";
import type * as Scope from "effect/Scope";
import type { Answer, Dialog } from "../domain/WorkerProtocol.ts";
import { WorkerContext } from "./WorkerContext.ts";

export type ForwardingUi = Pick<ExtensionUIContext, "confirm" | "select" | "input" | "editor" | "notify">;

/** Pi warns that MCP tools need codemode, which is false for a role that has them declared. */
const MCP_WARNING_PREFIX = "MCP tools are only reachable";

const toText = (answer: Answer): string | undefined => (typeof answer === "string" ? answer : undefined);

/** A dialog is dismissed when `aborted` opens, and none is shown while it is open. */
export const makeForwardingUi = Effect.fnUntraced(function* (options: {
  readonly subagentId: string;
  readonly aborted: Latch.Latch;
  readonly isTurnRunning: () => boolean;
}): Effect.fn.Return<ForwardingUi, never, WorkerContext | Scope.Scope> {
  const { subagentId, aborted, isTurnRunning } = options;
  const { parent } = yield* WorkerContext;
  const fibers = yield* FiberSet.make();
  const runFork = yield* FiberSet.runtime(fibers)();
  const runPromise = yield* FiberSet.runtimePromise(fibers)();

  const showDialog = (dialog: Dialog, { signal, timeout }: ExtensionUIDialogOptions = {}): Promise<Answer> => {
    if (aborted.isOpen() || signal?.aborted) return Promise.resolve(null);
    const dismissal = timeout ? Effect.timeoutOption(aborted.await, timeout) : aborted.await;
    const answer = Effect.raceFirst(parent.ShowDialog({ subagentId, dialog }), Effect.as(dismissal, null));
    return runPromise(answer, { signal }).catch(() => null);
  };

  return {
    confirm: async (title, message, options) =>
      (await showDialog({ _tag: "Confirm", title, message }, options)) === true,
    select: (title, choices, options) => showDialog({ _tag: "Select", title, options: choices }, options).then(toText),
    input: (title, placeholder, options) => showDialog({ _tag: "Input", title, placeholder }, options).then(toText),
    // Pi's editor dialog cannot be dismissed programmatically, so a cancelled subagent would leave it open.
    editor: (title, prefill) => showDialog({ _tag: "Input", title, placeholder: prefill }).then(toText),
    notify: (message, level = "info") => {
      // The parent has already shown the messages that an extension emits at start-up and shutdown.
      if (message.startsWith(MCP_WARNING_PREFIX) || (level === "info" && !isTurnRunning())) return;
      const request = parent.ShowNotification({ subagentId, message, level }, { discard: true });
      runFork(Effect.ignore(request, { log: "Warn", message: "ShowNotification failed" }));
    },
  };
});
