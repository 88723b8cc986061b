// Parses the output of `git status --porcelain=v2 -z --branch --no-renames`.

/** A tree entry. `mode` is "000000" if the tree has no such path, and "160000" for a submodule. */
export interface TreeEntry {
  readonly mode: string;
  readonly objectId: string;
}

/** `path` is relative to the root of the checkout. */
export type StatusEntry =
  | {
      readonly _tag: "Changed";
      readonly path: string;
      readonly headEntry: TreeEntry;
      readonly hasStagedChange: boolean;
      readonly hasUnstagedChange: boolean;
    }
  | { readonly _tag: "Unmerged"; readonly path: string; readonly headEntry: TreeEntry }
  | { readonly _tag: "Untracked" | "Ignored"; readonly path: string };

export interface GitStatus {
  /** Undefined before the first commit. */
  readonly headCommit: string | undefined;
  /** A file that was removed from the index only is listed twice: as `Changed`, then as `Untracked`. */
  readonly entries: ReadonlyArray<StatusEntry>;
}

const parseRecord = (record: string): Array<StatusEntry> => {
  const fields = record.split(" ");
  const getPath = (firstIndex: number): string => fields.slice(firstIndex).join(" ");
  const getTreeEntry = (modeIndex: number, objectIdIndex: number): TreeEntry => ({
    mode: fields[modeIndex] ?? "",
    objectId: fields[objectIdIndex] ?? "",
  });
  const [recordType, statusCode = ""] = fields;
  switch (recordType) {
    case "1":
      return [
        {
          _tag: "Changed",
          path: getPath(8),
          headEntry: getTreeEntry(3, 6),
          hasStagedChange: !statusCode.startsWith("."),
          hasUnstagedChange: !statusCode.endsWith("."),
        },
      ];
    case "u":
      return [{ _tag: "Unmerged", path: getPath(10), headEntry: getTreeEntry(4, 8) }];
    case "?":
      return [{ _tag: "Untracked", path: getPath(1) }];
    case "!":
      return [{ _tag: "Ignored", path: getPath(1) }];
    default:
      return [];
  }
};

export const parseGitStatus = (output: string): GitStatus => ({
  headCommit: /^# branch\.oid ([0-9a-f]+)/.exec(output)?.[1],
  entries: output.split("\0").flatMap(parseRecord),
});
