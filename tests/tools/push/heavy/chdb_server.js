// node chdb_server.js FOLDER: as much of ClickHouse's HTTP interface as push uses, before the engine
// in chdb. Reads FOLDER/config.xml, and writes FOLDER/url once it listens.
"use strict";

const { Session } = require("chdb");
const fs = require("fs");
const http = require("http");
const { buffer } = require("stream/consumers");
const zlib = require("zlib");

const folder = process.argv[2];
const session = new Session(`${folder}/data`, { connectionArgs: [`--config-file=${folder}/config.xml`] });

function answer(parameters, body) {
  session.query(`USE ${parameters.get("database") ?? "default"}`);
  const settings = [...parameters].filter(([name]) => !["database", "query", "wait_end_of_query"].includes(name));
  for (const [name, value] of settings) {
    session.query(`SET ${name} = '${value}'`);
  }
  try {
    return session.query(`${parameters.get("query") ?? ""}\n${body}`, "TabSeparated");
  } finally {
    for (const [name] of settings) {
      session.query(`SET ${name} = DEFAULT`);
    }
  }
}

const server = http.createServer(async (request, response) => {
  try {
    const body = await buffer(request);
    const plain = request.headers["content-encoding"] === "deflate" ? zlib.inflateSync(body) : body;
    response.end(answer(new URLSearchParams(request.url.split("?")[1]), plain.toString()));
  } catch (error) {
    response.writeHead(500).end(error.message.replace(/^Query failed: /, ""));
  }
});
server.listen(0, "127.0.0.1", () => fs.writeFileSync(`${folder}/url`, `http://127.0.0.1:${server.address().port}`));
