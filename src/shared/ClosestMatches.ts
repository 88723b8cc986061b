const MAX_COMPARED_LENGTH = 100;

/** The Levenshtein distance. */
export const computeEditDistance = (source: string, target: string): number => {
  let row = Array.from({ length: target.length + 1 }, (_, column) => column);
  for (let rowIndex = 1; rowIndex <= source.length; rowIndex++) {
    const nextRow = [rowIndex];
    for (let column = 1; column <= target.length; column++) {
      const substitutionCost = (row[column - 1] ?? 0) + (source[rowIndex - 1] === target[column - 1] ? 0 : 1);
      nextRow.push(Math.min(substitutionCost, (row[column] ?? 0) + 1, (nextRow[column - 1] ?? 0) + 1));
    }
    row = nextRow;
  }
  return row[target.length] ?? 0;
};

const compareNames = (query: string, candidate: string): { distance: number; isClose: boolean } => {
  const normalizedQuery = query.slice(0, MAX_COMPARED_LENGTH).toLowerCase();
  const normalizedCandidate = candidate.slice(0, MAX_COMPARED_LENGTH).toLowerCase();
  const distance = computeEditDistance(normalizedQuery, normalizedCandidate);
  return { distance, isClose: distance <= 2 || normalizedCandidate.includes(normalizedQuery) };
};

/** Whether `candidate` contains `query`, or is within two edits of it. Case-insensitive. */
export const isCloseMatch = (query: string, candidate: string): boolean => compareNames(query, candidate).isClose;

/** The `count` candidates most similar to `query`: close matches first, then by edit distance. */
export const findClosestMatches = (query: string, candidates: Iterable<string>, count = 1): Array<string> =>
  Array.from(candidates, (candidate) => ({ candidate, ...compareNames(query, candidate) }))
    .sort((a, b) => Number(b.isClose) - Number(a.isClose) || a.distance - b.distance)
    .slice(0, count)
    .map(({ candidate }) => candidate);
