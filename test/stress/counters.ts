export type Counters = Record<string, number>;

export const incrementCounter = (counters: Counters, key: string, amount = 1) =>
  (counters[key] = (counters[key] ?? 0) + amount);
