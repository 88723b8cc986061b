import { type ModelRuntime, resolveCliModel } from "@earendil-works/pi-coding-agent";
import { expect, it } from "vitest";
import { findModel } from "../../src/domain/policy/ModelSearch.ts";

const DEFINITIONS = [
  { provider: "router", id: "maker/tiny", name: "Maker: Tiny" },
  { provider: "router", id: "acme/huge", name: "Acme: Huge" },
  { provider: "acme", id: "big-4-5", name: "Big Model 4.5" },
  { provider: "acme", id: "big-4-5-20250101", name: "Big Model 4.5 (snapshot)" },
  { provider: "acme", id: "small-2", name: "Small 2", rank: 1 },
  { provider: "acme", id: "small-1", name: "Small 1" },
];
const MODELS = DEFINITIONS.map((definition) => ({ ...definition, reasoning: false, relayed: false, definition }));

it.each(["maker/tiny", "router/maker/tiny", "MAKER/ti", "acme/huge", "acme/big", "Big Model 4.5", "small", "absent"])(
  "resolves %j as pi --model does",
  (name) => {
    const modelRuntime = { getModels: () => DEFINITIONS, hasConfiguredAuth: () => true } as unknown as ModelRuntime;
    const { model } = resolveCliModel({ cliModel: name, modelRuntime });
    expect(model === undefined).toBe(name === "absent");
    expect(findModel(name, MODELS, "acme")?.definition).toBe(model);
  },
);

it("ignores the vendor suffix of a display name", () => {
  expect(findModel("Big Model 4.5 (copilot)", MODELS, undefined)?.id).toBe("big-4-5");
});
