// node querier.mjs DESCRIPTOR_SET: makes one Connect call for each line of JSON that it reads, and
// writes a line with the response or the error.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createFileRegistry, fromBinary, fromJson, toJson } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { compressionGzip, createConnectTransport } from "@connectrpc/connect-node";

const files = fromBinary(FileDescriptorSetSchema, readFileSync(process.argv[2]));
const service = createFileRegistry(files).getService("querier.v1.QuerierService");

async function call({ url, binary, headers, method, request }) {
  const transport = createConnectTransport({
    baseUrl: url,
    httpVersion: "1.1",
    useBinaryFormat: binary,
    jsonOptions: { ignoreUnknownFields: false },
    sendCompression: compressionGzip,
    compressMinBytes: 100,
  });
  const { localName, input, output } = service.methods.find(({ name }) => name === method);
  const client = createClient(service, transport);
  return toJson(output, await client[localName](fromJson(input, request), { headers }));
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    console.log(JSON.stringify({ response: await call(JSON.parse(line)) }));
  } catch (error) {
    if (!(error instanceof ConnectError)) throw error;
    const code = Code[error.code].replace(/\B[A-Z]/g, "_$&").toLowerCase();
    console.log(JSON.stringify({ code, message: error.rawMessage }));
  }
}
