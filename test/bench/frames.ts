// A Pi extension that times the terminal UI from inside. It appends a JSON line for each frame that Pi draws.
import { appendFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { TuiAltScreen } from "@earendil-works/pi-tui";

export interface Frame {
  /** The duration of layout and output. */
  ms: number;
  /** From the last key to the end of the frame. */
  sinceKeyMs: number;
  /** Whether it wrote the text in `BENCH_MARK`. */
  hasMarker: boolean;
}

export default function recordFrames(pi: ExtensionAPI) {
  let lastKeyTime = 0;
  pi.on("session_start", (_, ctx) => {
    if (ctx.mode !== "tui") return;
    ctx.ui.onTerminalInput(() => void (lastKeyTime = performance.now()));
    // Pi has no event for a frame.
    const prototype = TuiAltScreen.prototype as unknown as { doRender: (this: TuiAltScreen) => void };
    const renderFrame = prototype.doRender;
    prototype.doRender = function () {
      const { terminal } = this;
      const write = terminal.write.bind(terminal);
      let written = "";
      terminal.write = (data) => {
        written += data;
        write(data);
      };
      const start = performance.now();
      renderFrame.call(this);
      const end = performance.now();
      terminal.write = write;
      const frame: Frame = {
        ms: end - start,
        sinceKeyMs: end - lastKeyTime,
        hasMarker: written.includes(process.env.BENCH_MARK!),
      };
      appendFileSync(process.env.BENCH_FRAMES!, `${JSON.stringify(frame)}\n`);
    };
  });
}
