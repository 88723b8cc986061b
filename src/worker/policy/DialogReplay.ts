// A call that is judged twice must not ask the user the same question twice.
import { AsyncLocalStorage } from "node:async_hooks";
import type { ForwardingUi } from "../Dialogs.ts";

interface CallDialogs {
  /** Ignored when questions are compared. */
  readonly commandPrefix: string;
  readonly answers: Map<string, Promise<unknown>>;
}

const currentCall = new AsyncLocalStorage<CallDialogs>();

/** During `judgeCall`, a UI from `withDialogReplay` answers a repeated question as the user answered it first. */
export const replayDialogsDuring = <A>(commandPrefix: string, judgeCall: () => Promise<A>): Promise<A> =>
  currentCall.run({ commandPrefix, answers: new Map() }, judgeCall);

const showOnce = <A>(question: ReadonlyArray<string>, showDialog: () => Promise<A>): Promise<A> => {
  const call = currentCall.getStore();
  if (call === undefined) return showDialog();
  const key = JSON.stringify(question.map((text) => text.replaceAll(call.commandPrefix, "")));
  // The key starts with the kind of dialog, which determines the type of its answer.
  return call.answers.getOrInsertComputed(key, showDialog) as Promise<A>;
};

export const withDialogReplay = (ui: ForwardingUi): ForwardingUi => ({
  ...ui,
  confirm: (title, message, options) =>
    showOnce(["confirm", title, message], () => ui.confirm(title, message, options)),
  select: (title, choices, options) =>
    showOnce(["select", title, ...choices], () => ui.select(title, choices, options)),
});
