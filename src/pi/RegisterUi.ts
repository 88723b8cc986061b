// Registers renderers, the shortcut and the command. The start-up entry imports this file, so it must not import Effect.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { TUI } from "@earendil-works/pi-tui";
import { type Notice, NOTICE_TYPE } from "../domain/Notice.ts";
import type { Pi, PiTui } from "../platform/PiModules.ts";
import { formatTaskTime, TASK_TIME_TYPE, type TaskTime } from "../shared/Activity.ts";
import { renderNoticeCard } from "./cards/CardLines.ts";
import { getTui, makeCachedComponent, makeToolRenderers } from "./cards/Cards.ts";
import type { FinalStates } from "./cards/FinalStates.ts";
import { isSubcommand, SUBCOMMANDS } from "./console/Subcommands.ts";
import type { Ui } from "./console/Ui.ts";
import { isOwnTool } from "./Startup.ts";

interface LazyUi {
  readonly loadUi: () => Promise<Ui>;
  /** Does not load the core. */
  readonly getLoadedUi: () => Promise<Ui | undefined>;
  readonly finalStates: FinalStates;
}

export const registerUi = (
  pi: ExtensionAPI,
  Pi: Pi,
  piTui: PiTui,
  { loadUi, getLoadedUi, finalStates }: LazyUi,
): void => {
  let tui: TUI | undefined;
  let taskStartedAt: number | undefined;

  // Separate from the tool definitions: after a reload or a session switch, Pi renders before those are registered.
  pi.registerToolRenderer((toolName, next) => {
    const renderers = next();
    const hasRenderer = renderers?.renderCall !== undefined || renderers?.renderResult !== undefined;
    return isOwnTool(toolName) && !hasRenderer
      ? makeToolRenderers({ Pi, piTui, finalStates, getActiveTui: () => tui }, toolName)
      : renderers;
  });

  pi.registerMessageRenderer<{ readonly notices: ReadonlyArray<Notice> }>(
    NOTICE_TYPE,
    ({ details }, options, theme) => {
      if (!Array.isArray(details?.notices)) return undefined;
      const box = new piTui.Box(options.outputPad, 1, (text) => theme.bg("customMessageBg", text));
      box.addChild(makeCachedComponent((width) => renderNoticeCard({ piTui, theme, width }, details.notices)));
      return box;
    },
  );

  pi.registerEntryRenderer<TaskTime>(
    TASK_TIME_TYPE,
    ({ data }, _, theme) => data && new piTui.Text(theme.fg("dim", formatTaskTime(data)), 1, 0),
  );

  // A task spans retries and queued messages, each of which emits `agent_start`.
  pi.on("agent_start", (_, ctx) => {
    if (ctx.mode !== "tui") return;
    taskStartedAt ??= Date.now();
    tui ??= getTui(ctx.ui);
  });
  pi.on("agent_settled", async () => {
    const startedAt = taskStartedAt;
    taskStartedAt = undefined;
    if (startedAt === undefined) return;
    const taskTime = (await getLoadedUi())?.takeTaskTime(startedAt, Date.now());
    if (taskTime && taskTime.peak > 0) pi.appendEntry(TASK_TIME_TYPE, taskTime);
  });

  pi.registerShortcut("alt+a", {
    description: "Open the newest live subagent",
    handler: async () => (await loadUi()).openLatestRun(),
  });

  pi.registerCommand("subagents", {
    description: "Watch and steer subagents",
    handler: async (commandLine) => (await loadUi()).runCommand(commandLine),
    getArgumentCompletions: async (prefix) => {
      const [word = "", idPrefix] = prefix.trimStart().split(/\s+/);
      if (idPrefix !== undefined) {
        if (word === "run") return /^\s*run\s+\S*$/.test(prefix) ? (await loadUi()).completeRole(idPrefix) : null;
        return isSubcommand(word) && SUBCOMMANDS[word].takesId ? (await loadUi()).completeId(word, idPrefix) : null;
      }
      return Object.entries(SUBCOMMANDS)
        .filter(([name]) => name.startsWith(word))
        .map(([name, { takesId, description }]) => ({
          value: takesId || name === "run" ? `${name} ` : name,
          label: name,
          description,
        }));
    },
  });
};
