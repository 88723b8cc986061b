import { expect, test } from "vitest";
import { isReadOnlyCommand } from "../../src/domain/changes/ReadOnlyCommand.ts";

test.each([
  "ls -la",
  "cd src && grep -rn 'a > b' . 2>/dev/null | head -5",
  "git log --oneline -5; git diff HEAD~1 2>&1",
  'find . -name "*.ts" | wc -l',
  "wc -l $(git ls-files)",
  "rg -n pattern src",
])("%s only reads", (script) => {
  expect(isReadOnlyCommand(script)).toBe(true);
});

test.each([
  "npm test",
  "./ls",
  "PATH=bin ls",
  "echo x > a.txt",
  "> a.txt",
  "cat a >> b",
  "cat <<EOF > a.txt\nx\nEOF",
  "cat a | tee b",
  "ls; rm a",
  "ls\nrm a",
  "ls & rm a",
  "echo $(rm a)",
  "echo `rm a`",
  "cat <(rm a)",
  "ls() (rm a); ls",
  "find . -delete",
  "find . -exec rm '{}' +",
  "find . -{delete,print}",
  "find . $ACTION",
  "git checkout a.txt",
  "git -c core.pager=rm log",
  "git diff --output=a.patch",
  "git grep -nOrm x",
  "rg --pre ./script x",
  "echo 'unterminated",
])("%s may write", (script) => {
  expect(isReadOnlyCommand(script)).toBe(false);
});
