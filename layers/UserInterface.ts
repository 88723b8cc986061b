// The user interface of a front end outside Pi: its callbacks, and no panes.
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Semaphore from "effect/Semaphore";
import { type UserCallbacks, UserInterface } from "../services/UserInterface.ts";

export const makeLayer = ({ ask, tell }: UserCallbacks): Layer.Layer<UserInterface> =>
  Layer.effect(
    UserInterface,
    Effect.map(Semaphore.make(1), (dialogLock) =>
      UserInterface.of({
        isInteractive: ask !== undefined,
        ask: (dialog) => (ask ? dialogLock.withPermit(Effect.suspend(() => ask(dialog))) : Effect.succeed(null)),
        tell: tell ?? (() => Effect.void),
        openPane: () => Effect.void,
      }),
    ),
  );
