import { execFileSync } from "node:child_process";
import * as Arbitrary from "effect/Arbitrary";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { describe, expect, test } from "vitest";
import { findGitInvocations } from "../../src/domain/git/GitInvocation.ts";
import { findRisks } from "../../src/domain/git/GitCommandRisk.ts";

const findInvocations = (script: string) =>
  findGitInvocations(script, { cwd: "/p", home: "/h", exists: (path) => path !== "/missing" });
const findStashes = (script: string) => findInvocations(script)!.filter(({ subcommand }) => subcommand === "stash");

test.each([
  "/usr/bin/git stash",
  "\\git 'st'\"ash\"",
  "git --no-pager -c a.b=c stash",
  "git \\\n  stash",
  "ls\r\ngit stash\r\n",
  "A=1 B='x y' git stash",
  "env -u X A=1 command git stash",
  "sudo -u me nice -n 5 timeout 10s git stash",
  "echo x | xargs -n 1 git stash",
  "find . -name x -exec git stash \\;",
  "bash -lc 'ls; git stash'",
  "sh -c \"sh -c 'git stash'\"",
  "eval git stash",
  "bash <<'EOF'\ngit stash\nEOF",
  "sh <<< 'git stash'",
  "if true; then git stash; fi",
  "for x in a; do { git stash; }; done",
  "case x in x) git stash;; esac",
  "f() { git stash; }",
  "ls&&(git stash)&",
  'echo "$(git stash)"',
  "echo `git stash`",
  "echo ${x:-$(git stash)}",
  "diff <(git stash) x",
  "2>/dev/null git stash>&2",
  "cat <<EOF\nRun `git stash`\nEOF",
  "cat <<-EOF\n\tit's\n\tEOF\ngit stash",
  "echo $((1 << 2))\ngit stash",
  "echo $'it\\'s' a#b; git stash",
  "ls # it's\ngit stash",
])("finds the stash in %j", (script) => expect(findStashes(script)).toHaveLength(1));

test.each([
  "echo git stash",
  "echo 'a; git stash' \"b && git stash\"",
  "echo '$(git stash)' \"\\`git stash\\`\"",
  "ls # ; git stash",
  "grep -r 'git stash' . > git",
  "cat > notes.md <<EOF\ngit stash\nEOF",
  "cat <<'EOF' | wc\n$(git stash)\nEOF",
  "cat <<A <<B\nA\ngit stash\nB",
  "git commit -m \"$(cat <<'EOF'\nDon't (ever) run\ngit stash\nEOF\n)\"",
  "git log --grep stash",
  "legit stash",
])("finds none in %j", (script) => expect(findStashes(script)).toEqual([]));

test.each([
  ["cd a && git -C b -C ../c stash", "/p/a/c"],
  ["(cd a); echo $(cd b); sh -c 'cd c'; git stash", "/p"],
  ["cd a; sh -c 'git stash'", "/p/a"],
  ["pushd /a; popd; git stash", "/p"],
  ["cd; git stash", "/h"],
  ["git --git-dir=/a/.git stash", "/a"],
  ["env -C /a git stash", "/a"],
  ["cd $X && git stash", undefined],
  ["cd /missing; git stash", undefined],
  ["cd /missing && make\ngit stash", undefined],
  ["cd /missing || true; git stash", undefined],
  ["cd /missing && make | cat && git stash", "/missing"],
  ["cd /missing || exit 1\ngit stash", "/missing"],
  ["mkdir -p /missing; cd /missing; git stash", "/missing"],
  ["pushd /a; pushd /b; cd /c; popd; popd; git stash", "/p"],
])("follows %j to its working directory", (script, directory) =>
  expect(findStashes(script)).toMatchObject([{ directory }]),
);

const chooseFrom = <A>(values: ReadonlyArray<A>) =>
  Arbitrary.map(Arbitrary.schema(Schema.Literals([...values.keys()])), (index) => values[index]!);

const generateSamples = <A>(arbitrary: Arbitrary.Arbitrary<A>, options: { seed: number; count: number }) =>
  Effect.runSync(Arbitrary.sampleEffect(arbitrary, { ...options, size: 40 }));

describe("fuzzing", () => {
  const PIECES = [
    ..."git stash reset --hard checkout commit -C -m -- cd eval xargs sudo find -exec EOF a=b {} $x ~ .".split(" "),
    ...[
      " ",
      " ",
      " ",
      "\n",
      "sh -c ",
      "\0",
      "中",
      "$(",
      "${",
      "$'",
      "<<",
      "<<<",
      "<(",
      "&&",
      ..."'\"`\\$(){}<>;&|#-=1".split(""),
    ],
  ];
  const script = Arbitrary.map(Arbitrary.array(chooseFrom(PIECES), { maxLength: 40 }), (parts) => parts.join(""));

  test("any text is parsed, and cannot hide a preceding command", () => {
    for (const text of generateSamples(script, { seed: 1, count: 5000 })) {
      const invocations = findInvocations(`git stash\n${text}`);
      expect(invocations === undefined || invocations.flatMap(findRisks)[0]?._tag === "Stash", text).toBe(true);
    }
  });

  // At this size, quadratic running time would exceed the test's timeout.
  test("a megabyte of any repeated piece is parsed", () => {
    const chosen = [
      "cd a;",
      "eval ",
      "sudo ",
      "sh <<E\n",
      "cat <<E\n$(",
      "<<a ",
      "git -C a ",
      "git add -a",
      "${",
      "1",
      "/",
    ];
    const random = generateSamples(script, { seed: 2, count: 12 }).filter(Boolean);
    for (const piece of [...chosen, ...random]) {
      expect(() => findInvocations(piece.repeat(1e6 / piece.length))?.flatMap(findRisks)).not.toThrow();
    }
  });

  test("it finds the same calls as bash, however they are wrapped and quoted", () => {
    const quote = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
    const doubleQuote = (text: string) => `"${text.replace(/["`$\\]/g, "\\$&")}"`;
    const wrap = chooseFrom<(inner: string, depth: number) => string>([
      (inner) => `( ${inner}\n)`,
      (inner) => `true && { ${inner}\n}`,
      (inner) => `if true; then ${inner}\nfi`,
      (inner) => `: "$( ${inner}\n)"`,
      (inner) => `eval ${quote(inner)}`,
      (inner) => `A=1 command bash -c ${doubleQuote(inner)}`,
      (inner, depth) => `bash <<'E${depth}'\n${inner}\nE${depth}`,
      (inner, depth) => `: <<'E${depth}'\n${inner}\nE${depth}`,
      (inner) => `: ${quote(inner)}`,
      (inner) => `: ${doubleQuote(inner)} # git stash`,
    ]);
    const wrapped = Arbitrary.map(Arbitrary.array(wrap, { maxLength: 4 }), (wraps) =>
      wraps.reduce((inner, around, depth) => around(inner, depth), "git stash"),
    );
    for (const text of generateSamples(wrapped, { seed: 3, count: 150 })) {
      const gitStub = "git() { echo ran >&3; }; export -f git; exec 3>&1\n";
      const wasInvoked = execFileSync("bash", ["-c", gitStub + text], { encoding: "utf8" }) !== "";
      expect(findStashes(text).length > 0, text).toBe(wasInvoked);
    }
  });
});
