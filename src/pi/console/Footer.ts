import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { Board } from "../../../services/Board.ts";
import { formatFooter } from "../../shared/Activity.ts";
import { watchBoard } from "../BoardUpdates.ts";

const STATUS_KEY = "subagents";
const UPDATE_INTERVAL = "80 millis";

/** Shows the subagent counts in Pi's footer until the scope closes. */
export const showFooter = Effect.fnUntraced(function* (ui: Pick<ExtensionUIContext, "setStatus">) {
  const board = yield* Board;
  const setStatus = (text: string | undefined): Effect.Effect<void> =>
    Effect.try(() => ui.setStatus(STATUS_KEY, text)).pipe(
      Effect.ignore({ log: "Warn", message: "ui.setStatus failed" }),
    );

  yield* Effect.addFinalizer(() => setStatus(undefined));
  yield* watchBoard({ interval: UPDATE_INTERVAL }).pipe(
    Stream.map(() => formatFooter(board.all())),
    Stream.changes,
    Stream.runForEach(setStatus),
    Effect.forkScoped,
  );
});
