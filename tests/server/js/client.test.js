// The official JavaScript client against the tiny model "tools". test_javascript.py runs this.
import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";

const { OMMAT_URL, OMMAT_FAILING_URL, OMMAT_PICTURE } = process.env;
const clientOf = (url) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });
const client = clientOf(OMMAT_URL);

const model = "tools";
const messages = [{ role: "user", content: "Hi" }];
const place = { city: "Zürich" };
const schema = {
  type: "object",
  properties: { city: { type: "string", enum: [place.city] } },
  required: ["city"],
  additionalProperties: false,
};
const weather = { name: "weather", description: "Looks it up.", parameters: schema, strict: true };
const format = { name: "place", schema, strict: true };

test("models", async () => {
  const [listed, ...others] = await Array.fromAsync(client.models.list());
  assert.deepEqual(others, []);
  assert.deepEqual(await client.models.retrieve(listed.id), listed);
});

test("the chat stream helper builds the unstreamed completion", async () => {
  const content = [{ type: "image_url", image_url: { url: OMMAT_PICTURE } }];
  const body = { model, messages: [{ role: "user", content }], n: 2, seed: 5, max_tokens: 60, logprobs: true };
  const whole = await client.chat.completions.create(body);
  const stream = client.chat.completions.stream({ ...body, stream_options: { include_usage: true } });
  const built = await stream.finalChatCompletion();
  const gist = ({ choices }) => choices.map((one) => [one.message.content, one.logprobs.content, one.finish_reason]);
  assert.equal(whole.choices.length, 2);
  assert.deepEqual(gist(built), gist(whole));
  assert.equal(built.usage.total_tokens, whole.usage.total_tokens);
  assert.equal(built.ommat_timings.media_tokens, 9);
});

test("both routes parse JSON", async () => {
  const response_format = { type: "json_schema", json_schema: format };
  const completion = await client.chat.completions.parse({ model, messages, seed: 1, response_format });
  assert.deepEqual(completion.choices[0].message.parsed, place);
  const text = { format: { type: "json_schema", ...format } };
  assert.deepEqual((await client.responses.parse({ model, input: "Hi", seed: 1, text })).output_parsed, place);
});

test("runTools calls a function and sends its result back", async () => {
  const asked = [];
  const run = (parsed) => `sunny, says call ${asked.push(parsed)}`;
  const tools = [{ type: "function", function: { ...weather, parse: JSON.parse, function: run } }];
  const body = { model, messages, tools, tool_choice: "required", parallel_tool_calls: false, temperature: 0 };
  await client.chat.completions.runTools({ ...body, stream: true }, { maxChatCompletions: 2 }).done();
  assert.deepEqual(asked, [place, place]);
});

test("a response's function call is streamed and fed back", async () => {
  const body = { model, tools: [{ type: "function", ...weather }], parallel_tool_calls: false, temperature: 0 };
  const first = await client.responses.stream({ ...body, input: messages, tool_choice: "required" }).finalResponse();
  const [call] = first.output;
  assert.deepEqual(JSON.parse(call.arguments), place);

  const result = { type: "function_call_output", call_id: call.call_id, output: "sunny" };
  const next = { ...body, tool_choice: "none", max_output_tokens: 8 };
  const byItems = await client.responses.create({ ...next, input: [...messages, call, result] });
  const byId = await client.responses.create({ ...next, input: [result], previous_response_id: first.id });
  assert.equal(byId.output_text, byItems.output_text);
  assert.equal(byId.usage.input_tokens, byItems.usage.input_tokens);
});

test("a background response resumes with no gap and no repeat", async () => {
  const body = { model, input: "Hi", max_output_tokens: 200, logit_bias: { 97: 100 }, background: true, stream: true };
  const seen = [];
  for await (const event of await client.responses.create(body)) {
    if (seen.push(event) === 6) break;
  }
  const { id } = seen[0].response;
  seen.push(...(await Array.fromAsync(await client.responses.retrieve(id, { stream: true, starting_after: 5 }))));
  assert.deepEqual(
    seen.map((event) => event.sequence_number),
    [...seen.keys()],
  );
  assert.equal(seen.map((event) => event.delta ?? "").join(""), "a".repeat(200));

  const helper = client.responses.stream({ response_id: id, starting_after: 5 });
  assert.equal((await Array.fromAsync(helper)).length, seen.length - 6);
  assert.equal((await helper.finalResponse()).output[0].content[0].text, "a".repeat(200));
  await client.responses.delete(id);
  await assert.rejects(client.responses.retrieve(id), OpenAI.NotFoundError);
});

test("a refusal names its field", async () => {
  await assert.rejects(client.chat.completions.create({ model, messages, min_p: 2 }), { status: 400, param: "min_p" });
});

test("a failure after the 200 is thrown", async () => {
  const failing = clientOf(OMMAT_FAILING_URL);
  const isThrown = (error) => error instanceof OpenAI.APIError && error.message.includes("out of order");
  await assert.rejects(Array.fromAsync(await failing.chat.completions.create({ messages, stream: true })), isThrown);
  await assert.rejects(Array.fromAsync(await failing.responses.create({ input: "Hi", stream: true })), isThrown);
});
