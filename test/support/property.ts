// Seeded property tests on effect/Arbitrary.
import * as Arbitrary from "effect/Arbitrary";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { expect } from "vitest";

export const makeIntegerArbitrary = (minimum: number, maximum: number) =>
  Arbitrary.schema(Schema.Int.check(Schema.isBetween({ minimum, maximum })));

/** A value that is listed twice is twice as likely. */
export const makeElementArbitrary = <const A>(values: ReadonlyArray<A>) =>
  Arbitrary.map(Arbitrary.schema(Schema.Literals(values.map((_, index) => index))), (index) => values[index]!);

/** Fails with the shrunk input if `property` fails or throws. */
export const assertProperty = Effect.fnUntraced(function* <A, E>(
  arbitrary: Arbitrary.Arbitrary<A>,
  property: (value: A) => Effect.Effect<unknown, E>,
  options: Arbitrary.CheckOptions,
) {
  const checkValue = (value: A) =>
    property(value).pipe(
      Effect.as(true),
      Effect.catchCause((cause) => Effect.fail(Cause.pretty(cause))),
    );
  const failure = Arbitrary.formatCheckFailure(yield* Arbitrary.checkEffect(arbitrary, checkValue, options));
  if (failure !== undefined) expect.fail(failure);
});
