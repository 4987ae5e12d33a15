// As much of ClickHouse's HTTP interface as the collector uses, over the engine that chdb embeds.
// Statements, settings and data pass through unchanged.   node server.js FOLDER --listen HOST:PORT
import { Buffer } from "node:buffer";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { Session } from "chdb";

const [folder, , listen] = process.argv.slice(2);
const connectionArgs = [`--config-file=${join(folder, "config.xml")}`];
const session = new Session(join(folder, "engine"), { connectionArgs });
const input = join(folder, "input");
const OF_HTTP = /^(query|database|wait_end_of_query|.*_(format|structure))$/;

const state = new Map();
function change(what, value) {
  if (state.get(what) !== value) session.query(`${what} ${value}`);
  state.set(what, value);
}

function insert(statement, rows) {
  writeFileSync(input, rows);
  session.query(statement.replace(" FORMAT ", ` FROM INFILE '${input}' FORMAT `));
}

// Each file of a form is external data: a table that lasts for one statement.
async function addTables(parameters, type, body, names) {
  const form = await new Response(body, { headers: { "content-type": type } }).formData();
  for (const [name, file] of form) {
    session.query(`CREATE TEMPORARY TABLE ${name} (${parameters.get(`${name}_structure`)})`);
    names.push(name);
    const rows = Buffer.from(await file.arrayBuffer());
    insert(`INSERT INTO ${name} FORMAT ${parameters.get(`${name}_format`)}`, rows);
  }
}

async function answer(request, body) {
  const parameters = new URL(request.url, "http://server").searchParams;
  const type = request.headers["content-type"] ?? "";
  const statement = parameters.get("query") ?? body.toString();
  const settings = [...parameters].filter(([name]) => !OF_HTTP.test(name));
  const tables = [];
  try {
    change("USE", parameters.get("database") ?? "system"); // which every user may enter
    for (const [name, value] of settings) change(`SET ${name} =`, `'${value}'`);
    if (type.startsWith("multipart/")) await addTables(parameters, type, body, tables);
    if (statement.startsWith("INSERT") && parameters.has("query")) return insert(statement, body);
    const [, text, format] = /^(.*?)(?: FORMAT (\w+))?$/s.exec(statement);
    return (await session.queryAsync(text, { format: format ?? "TSV" })).bytes();
  } finally {
    for (const name of tables) session.query(`DROP TEMPORARY TABLE ${name}`);
  }
}

let turn = Promise.resolve(); // the session runs one statement at a time
const server = createServer(async (request, response) => {
  const parts = await request.toArray().catch(() => null);
  if (!parts) return;
  turn = turn
    .then(() => answer(request, Buffer.concat(parts)))
    .then(
      (result) => response.end(result),
      (error) => response.writeHead(500).end(error.message.replace(/^.*?(?=Code: )/s, "")),
    );
});
const [host, port] = listen.split(":");
server.listen(Number(port), host, () =>
  console.log(`listening on http://${host}:${server.address().port}`),
);
