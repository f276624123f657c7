// Answers one JSON line with another, using tools that share no code with ours.
const crypto = require("crypto");
const readline = require("readline");
const ajv = require("ajv");

// The validator would compile its schemas anew for each definition, which takes half a second.
const Ajv = ajv.default;
let compiledSchemas;
ajv.default = function (options) {
  if (compiledSchemas) compiledSchemas.addKeyword = () => compiledSchemas;
  return (compiledSchemas ??= new Ajv(options));
};

const validate = require("asl-validator");
const jsonata = require("jsonata");

const compiled = new Map();

function expression(source) {
  if (!compiled.has(source)) {
    const parsed = jsonata(source);
    // What Step Functions adds to the language, as far as our machines use it.
    parsed.registerFunction("parse", JSON.parse);
    parsed.registerFunction("hash", (text, algorithm) =>
      crypto.createHash(algorithm.replace("-", "")).update(text).digest("hex"));
    parsed.registerFunction("range", (first, last, step) => {
      const numbers = [];
      for (let n = first; step > 0 ? n <= last : n >= last; n += step) numbers.push(n);
      return numbers.length > 1 ? numbers : numbers[0];
    });
    compiled.set(source, parsed);
  }
  return compiled.get(source);
}

async function evaluate({ source, variables }) {
  try {
    const value = await expression(source).evaluate(undefined, variables);
    return value === undefined ? { error: "undefined" } : { value };
  } catch (error) {
    return { error: error.message };
  }
}

async function answer({ definition, evaluations }) {
  if (definition) {
    return validate(definition, { checkPaths: true, checkArn: true }).errors.map((error) => error.Message);
  }
  const results = [];
  for (const each of evaluations) results.push(await evaluate(each));
  return results;
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await answer(JSON.parse(line))));
  }
})();
