// What call.py does, with node-postgres.
const { readFileSync } = require("node:fs");
const { Client, DatabaseError } = require("pg");

function native(value) {
  if (value?.time) return new Date(value.time);
  return value?.seconds ? `${value.seconds} seconds` : value;
}

async function main() {
  const db = new Client();

  await db.connect();
  for (const [text, ...values] of JSON.parse(readFileSync(0, "utf8"))) {
    try {
      const { rows } = await db.query({ text, values: values.map(native), rowMode: "array" });
      console.log((rows[0] ?? []).join("|"));
    } catch (error) {
      if (!(error instanceof DatabaseError)) throw error;
      console.log(error.code);
    }
  }
  await db.end();
}

main();
