// Holds the mock to GitHub's OpenAPI description. For each line of stdin, which is one exchange, it
// prints the reply with its required fields filled in, and all that either side got wrong.
const fs = require("node:fs");
const readline = require("node:readline");
const modules = process.argv[1];
const Ajv = require(`${modules}/ajv`);

// OpenAPI 3.0 has `nullable` where JSON Schema has a type.
const text = fs.readFileSync(`${modules}/@octokit/openapi/generated/api.github.com.json`, "utf8");
const api = JSON.parse(text, (_, it) => {
  if (it?.nullable !== true) return it;
  const { nullable, ...schema } = it;
  return { anyOf: [schema, { type: "null" }] };
});
const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, logger: false });
ajv.addSchema({ components: { schemas: api.components.schemas } }, "api");

const resolve = (it) => (it?.$ref ? resolve(it.$ref.split("/").slice(1).reduce((at, key) => at[key], api)) : it);
const schemaOf = (part) => resolve(part)?.content?.["application/json"]?.schema;

const compiled = new Map();
function check(schema, value, what, problems) {
  const rooted = () => JSON.parse(JSON.stringify(schema).replaceAll('"#/', '"api#/'));
  if (!compiled.has(schema)) compiled.set(schema, ajv.compile(rooted()));
  const validate = compiled.get(schema);
  if (!validate(value)) problems.push(`${what}: ${ajv.errorsText(validate.errors)}`);
}

// `given`, with a blank for each required field that it lacks. A field that GitHub lacks is a problem.
function fill(reference, given, problems) {
  const schema = resolve(reference);
  const choices = schema.anyOf ?? schema.oneOf;
  if (given === null || (given === undefined && choices?.at(-1).type === "null")) return null;
  if (choices && !schema.properties) return fill(choices[0], given, problems);
  if (schema.type === "array") return (given ?? []).map((item) => fill(schema.items, item, problems));
  if (!schema.properties) {
    return given ?? schema.enum?.[0] ?? { string: "", boolean: false, object: {} }[schema.type] ?? 0;
  }
  const filled = {};
  for (const key of new Set([...(schema.required ?? []), ...Object.keys(given ?? {})])) {
    if (schema.properties[key]) filled[key] = fill(schema.properties[key], given?.[key], problems);
    else problems.push(`there is no field ${key}`);
  }
  return filled;
}

function judge({ method, target, body, status, reply }, problems) {
  const url = new URL(target, "http://mock");
  const matches = (path) => new RegExp(`^${path.replace(/{.*?}/g, "[^/]+")}$`).test(url.pathname);
  const paths = Object.keys(api.paths).filter((path) => api.paths[path][method] && matches(path));
  const operation = api.paths[paths.sort((a, b) => a.split("{").length - b.split("{").length)[0]]?.[method];
  if (!operation) return void problems.push("there is no such operation");

  for (const [name, value] of url.searchParams) {
    const { schema } = operation.parameters.map(resolve).find((it) => it.in === "query" && it.name === name) ?? {};
    if (schema) check(schema, schema.type === "integer" ? Number(value) : value, name, problems);
    else problems.push(`there is no parameter ${name}`);
  }
  if (body !== null) {
    fill(schemaOf(operation.requestBody), body, problems);
    check(schemaOf(operation.requestBody), body, "the request", problems);
  }
  if (!operation.responses[status]) problems.push(`there is no status ${status}`);
  const schema = schemaOf(operation.responses[status]);
  const filled = schema ? fill(schema, reply, problems) : reply;
  if (schema) check(schema, filled, "the reply", problems);
  return filled;
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const problems = [];
  console.log(JSON.stringify({ reply: judge(JSON.parse(line), problems), problems }));
});
