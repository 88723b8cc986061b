import * as Schema from "effect/Schema";

export const Strings = Schema.Array(Schema.String);
