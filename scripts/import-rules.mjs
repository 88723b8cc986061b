// An oxlint plugin that enforces the direction of imports between the directories of the source.
import { dirname, relative, resolve, sep } from "node:path";

const DOMAIN = ["src/domain/", "src/shared/"];
const FRONT_END = ["layers/App.ts", "services/", "src/platform/", ...DOMAIN];

/** What each component may import besides itself. A file belongs to the first component that prefixes its path. */
const ALLOWED_IMPORTS = {
  "src/shared/": [],
  "src/domain/": ["src/shared/"],
  "src/platform/": DOMAIN,
  "services/": DOMAIN,
  "layers/App.ts": ["layers/", "services/", "src/platform/", ...DOMAIN],
  "layers/": ["services/", "src/platform/", ...DOMAIN],
  "src/worker/": ["src/platform/", ...DOMAIN],
  "src/pi/": FRONT_END,
  "cli/": FRONT_END,
  "src/index.ts": FRONT_END,
};

const toRootRelative = (path) => relative(resolve(import.meta.dirname, ".."), path).replaceAll(sep, "/");
const findComponent = (path) => Object.keys(ALLOWED_IMPORTS).find((prefix) => toRootRelative(path).startsWith(prefix));

/** Checks the resolved path of each import, so the result does not depend on how the specifier is written. */
const direction = {
  create(context) {
    const component = findComponent(context.filename);
    if (component === undefined) {
      const message = "This file is in no component. Add its directory to ALLOWED_IMPORTS in scripts/import-rules.mjs.";
      return { Program: (node) => context.report({ node, message }) };
    }
    const allowed = [component, ...ALLOWED_IMPORTS[component]];
    const checkImport = ({ source }) => {
      if (typeof source?.value !== "string" || !source.value.startsWith(".")) return;
      const target = resolve(dirname(context.filename), source.value);
      if (allowed.includes(findComponent(target)) || toRootRelative(target) === "package.json") return;
      const message = `${component} may import only ${allowed.join(", ")}, not ${toRootRelative(target)}.`;
      context.report({ node: source, message });
    };
    return { "ImportDeclaration, ImportExpression, ExportAllDeclaration, ExportNamedDeclaration": checkImport };
  },
};

export default { meta: { name: "ming" }, rules: { "import-direction": direction } };
