import * as Arbitrary from "effect/Arbitrary";
import * as Schema from "effect/Schema";

/** Concatenations of at most `maxLength` of `tokens`. */
export const makeTextArbitrary = (tokens: ReadonlyArray<string>, maxLength: number): Arbitrary.Arbitrary<string> =>
  Arbitrary.map(Arbitrary.array(Arbitrary.schema(Schema.Literals(tokens)), { maxLength }), (parts) => parts.join(""));
