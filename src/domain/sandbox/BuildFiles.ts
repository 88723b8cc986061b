// File names by which the sandbox recognizes the directories that build tools write to.
import { basename } from "node:path";

const MANIFEST_NAME =
  /^(package\.json|[jt]sconfig\.json|deno\.jsonc?|Cargo\.toml|go\.mod|pyproject\.toml|setup\.(py|cfg)|pytest\.ini|tox\.ini|Gemfile|composer\.json|pom\.xml|build\.(gradle(\.kts)?|sbt|zig)|CMakeLists\.txt|meson\.build|(GNUm|M|m)akefile|mix\.exs|pubspec\.yaml|Package\.swift|dune-project|.+\.(cabal|[cf]sproj))$/;

const GENERATED_FILE_NAME =
  /\.(tsbuildinfo|log|o|obj|a|so|d|pyc|class|out|exe|map|aux|prof|lcov)$|^\.\w*cache$|\.cache$|^\.?coverage\b|^junit.*\.xml$/;

const CACHE_DIRECTORY_NAME = /^(node_modules|\.venv|\.tox|\.gradle|\.next|__pycache__|\.\w*cache)$/;

/** Whether a build tool creates its outputs beside `path`. */
export const isManifest = (path: string): boolean => MANIFEST_NAME.test(basename(path));

/** Whether an ignored file is a build output, as opposed to local settings such as `.env`. */
export const isGeneratedFile = (path: string): boolean => GENERATED_FILE_NAME.test(basename(path));

/** Whether a directory holds dependencies or caches, even if no rule of Git ignores it. */
export const isCacheDirectory = (path: string): boolean => CACHE_DIRECTORY_NAME.test(basename(path));
