// Dialogs and messages through Pi's UI, and panes through the terminal.
import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Semaphore from "effect/Semaphore";
import { UserInterface } from "../../services/UserInterface.ts";
import type { Answer, Dialog } from "../domain/WorkerProtocol.ts";
import { isReloadBoxFocused } from "../platform/PiInternals.ts";
import { getTui } from "./cards/Cards.ts";
import { makePaneOpener } from "./console/Panes.ts";
import { CurrentSession } from "./CurrentSession.ts";
import type { PiSession } from "./PiSession.ts";

const RELOAD_POLL_INTERVAL = "50 millis";

const openDialog = (ui: ExtensionUIContext, dialog: Dialog, signal: AbortSignal): Promise<Answer | undefined> => {
  if (dialog._tag === "Confirm") return ui.confirm(dialog.title, dialog.message, { signal });
  if (dialog._tag === "Select") return ui.select(dialog.title, [...dialog.options], { signal });
  return ui.input(dialog.title, dialog.placeholder, { signal });
};

/** At the end of a reload Pi restores its editor, which would hide an open dialog for ever. It emits no event then. */
const awaitReloadEnd = Effect.fnUntraced(function* ({ mode, ui }: PiSession["ctx"]) {
  const tui = mode === "tui" ? yield* Effect.try(() => getTui(ui)) : undefined;
  while (tui !== undefined && isReloadBoxFocused(tui)) yield* Effect.sleep(RELOAD_POLL_INTERVAL);
});

const askUser = ({ ctx }: PiSession, dialog: Dialog): Effect.Effect<Answer> =>
  awaitReloadEnd(ctx).pipe(
    Effect.andThen(Effect.tryPromise((signal) => openDialog(ctx.ui, dialog, signal))),
    Effect.tapError((error) => Effect.logWarning(`${dialog._tag} dialog failed`, error)),
    Effect.match({ onSuccess: (answer) => answer ?? null, onFailure: () => null }),
  );

export const layer = Layer.effect(
  UserInterface,
  Effect.gen(function* () {
    const { awaitSession, callPi, retryOnReattach } = yield* CurrentSession;
    const layerScope = yield* Effect.scope;
    const dialogLock = yield* Semaphore.make(1);
    const openPane = yield* makePaneOpener;
    const isInteractive = (yield* awaitSession).ctx.hasUI;

    const tell: UserInterface["Service"]["tell"] = (message, level) =>
      callPi("ui.notify", ({ ctx }) => ctx.ui.notify(message, level));

    return UserInterface.of({
      isInteractive,
      tell,
      // A reload removes an open dialog without an answer, so it is shown again.
      ask: (dialog) =>
        isInteractive
          ? dialogLock.withPermit(retryOnReattach((session) => askUser(session, dialog)))
          : Effect.succeed(null),
      openPane: (request) =>
        openPane(request).pipe(
          Effect.catch(({ problem }) =>
            tell(`No pane for subagent ${request.subagentId}. ${problem} It keeps running; Alt+A shows it.`, "warning"),
          ),
          Effect.forkIn(layerScope),
          Effect.asVoid,
        ),
    });
  }),
);
