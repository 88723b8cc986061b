import * as fs from "node:fs";

/** The mode and bytes of every file and symlink under `directory`, outside `.git`. Names and bytes are read as Latin-1. */
export const readFileTree = (directory: string | Buffer, prefix = ""): Record<string, string> =>
  Object.assign(
    {},
    ...fs.readdirSync(directory, "buffer").map((name) => {
      const path = Buffer.concat([Buffer.from(directory), Buffer.from("/"), name]);
      const key = prefix + name.toString("latin1");
      const stats = fs.lstatSync(path);
      if (name.toString() === ".git") return {};
      if (stats.isDirectory()) return readFileTree(path, `${key}/`);
      const content = stats.isSymbolicLink() ? fs.readlinkSync(path, "latin1") : fs.readFileSync(path, "latin1");
      return { [key]: `${stats.mode.toString(8)} ${content}` };
    }),
  );
