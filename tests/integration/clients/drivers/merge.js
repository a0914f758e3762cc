// Arguments: connection URI, MERGE. Prints the row counts that test_drivers.py expects.
const { Client } = require("pg");

async function main(connectionString, text) {
  const client = new Client({ connectionString });
  const merge = async (...values) => (await client.query({ name: "m", text, values })).rowCount;
  await client.connect();
  console.log(await merge(3, "a"));
  console.log(await merge(2, "b"));
  // The driver has no batch call; it queues what is not awaited.
  await client.query("BEGIN");
  console.log((await Promise.all([merge(5, "c"), merge(4, "d"), merge(1, "e")])).join("\n"));
  await client.query("COMMIT");
  await client.end();
}

main(...process.argv.slice(2));
