#!/bin/sh
# Fails unless the reviewer's turn completes and its verdict is "approve".
set -eu

result=$(ming run --role review --json --schema "$(dirname "$0")/verdict.schema.json" \
  "Review the changes since ${1:-origin/main}. Reject them if you find a bug.")

printf '%s' "$result" | node -e '
  const { verdict, findings } = JSON.parse(fs.readFileSync(0, "utf8")).structuredOutput;
  console.log([verdict, ...findings].join("\n"));
  process.exitCode = verdict === "approve" ? 0 : 1;
'
