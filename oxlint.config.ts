import { defineConfig, type DummyRuleMap } from "oxlint";

interface ImportPattern {
  readonly regex: string;
  readonly message: string;
  readonly allowTypeImports?: boolean;
}

const barrels: ImportPattern = {
  regex: "^(effect(/[a-z][\\w-]*)?|@effect/platform-[\\w-]+)$",
  message: 'A barrel loads all its modules. Import one: `import * as Effect from "effect/Effect"`.',
};
const piValues: ImportPattern = {
  regex: "^@earendil-works/pi-(ai|agent-core|coding-agent|tui|codemode|mcp|telemetry)",
  allowTypeImports: true,
  message: "Pi transpiles every file that imports its packages. Import types only; the entries pass the modules on.",
};
const inputOutput: ImportPattern = {
  regex:
    "^(node:(fs|child_process|net|http|os|worker_threads)|@effect/platform|effect/(process|FileSystem)|simple-git)",
  allowTypeImports: true,
  message: "The domain and the service contracts do no I/O.",
};
const effectModules: ImportPattern = {
  regex: "^@?effect(/|$)",
  message: "src/shared is loaded at Pi's start-up, so it must not import Effect.",
};

const restrictImports = (...patterns: Array<ImportPattern>): DummyRuleMap => ({
  "no-restricted-imports": ["error", { patterns }],
});

export default defineConfig({
  plugins: ["typescript", "import", "oxc", "unicorn"],
  jsPlugins: ["./scripts/import-rules.mjs"],
  options: { typeAware: true, reportUnusedDisableDirectives: "error" },
  ignorePatterns: ["dist", ".tools", "test/fixtures"],
  categories: { correctness: "error" },
  rules: {
    ...restrictImports(barrels),
    "import/no-cycle": "error",
    "import/no-duplicates": "error",
    "no-case-declarations": "error",
    "no-empty": "error",
    "no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
    "no-var": "error",
    "prefer-const": "error",
    "typescript/ban-ts-comment": "error",
    "typescript/no-explicit-any": "error",
    // `import { type A }` still loads the module.
    "typescript/no-import-type-side-effects": "error",
    "typescript/no-misused-promises": "error",
    "typescript/no-require-imports": "error",
    "typescript/no-unnecessary-type-assertion": "error",
    "typescript/only-throw-error": "error",
    "typescript/prefer-promise-reject-errors": "error",
    "typescript/restrict-plus-operands": "error",
    // Reports `[...(condition ? [item] : [])]` and spreads that only group arguments.
    "unicorn/no-useless-spread": "off",
    // Escaping and stripping control characters requires matching them.
    "no-control-regex": "off",
  },
  overrides: [
    {
      files: ["{services,layers,src,cli}/**/*.ts"],
      rules: {
        ...restrictImports(barrels, piValues),
        "ming/import-direction": "error",
        "no-nested-ternary": "error",
        "no-sequences": ["error", { allowInParentheses: false }],
        "oxc/no-barrel-file": ["error", { threshold: 0 }],
        "typescript/explicit-function-return-type": ["error", { allowExpressions: true }],
        "typescript/no-unsafe-argument": "error",
        "typescript/no-unsafe-assignment": "error",
        "typescript/no-unsafe-call": "error",
        "typescript/no-unsafe-member-access": "error",
        "typescript/no-unsafe-return": "error",
        "typescript/require-await": "error",
      },
    },
    { files: ["{services,src/domain}/**/*.ts"], rules: restrictImports(barrels, piValues, inputOutput) },
    { files: ["src/shared/**/*.ts"], rules: restrictImports(piValues, effectModules) },
    { files: ["src/index.ts"], rules: { "oxc/no-barrel-file": "off" } },
    { files: ["src/{pi,worker}/entry.ts"], rules: restrictImports(barrels) },
  ],
});
