// Vercel's AI SDK at its defaults, against the tiny model "vision", which has no tool format. test_javascript.py runs this.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { OMMAT_URL, OMMAT_PICTURE } = process.env;
const settings = { baseURL: `${OMMAT_URL}/v1`, apiKey: "none" };
const models = {
  responses: createOpenAI(settings)("vision"),
  chat: createOpenAI(settings).chat("vision"),
  messages: createAnthropic(settings)("vision"),
};
const place = z.object({ city: z.enum(["Zürich"]) });
const picture = { type: "file", mediaType: "image/png", data: OMMAT_PICTURE };
const question = { role: "user", content: [picture, { type: "text", text: "Where?" }] };

test("a second turn sees the first, in every API alike", async () => {
  const seen = [];
  for (const model of Object.values(models)) {
    const first = streamText({ model, messages: [question], temperature: 0, maxOutputTokens: 16 });
    const earlier = (await first.response).messages;
    const messages = [question, ...earlier, { role: "user", content: "Sure?" }];
    const second = await generateText({ model, messages, temperature: 0, maxOutputTokens: 16 });
    assert.ok(second.usage.inputTokens > (await first.usage).inputTokens + (await first.text).length);
    seen.push([await first.text, second.text, second.usage.inputTokens]);
  }
  assert.deepEqual(seen.slice(1), [seen[0], seen[0]]);
});

test("a required tool runs, and the model answers after its result", async () => {
  const tools = { weather: tool({ description: "Looks it up.", inputSchema: place, execute: () => "Rain" }) };
  const prepareStep = ({ stepNumber }) => ({ toolChoice: stepNumber === 0 ? "required" : "auto" });
  for (const model of Object.values(models)) {
    const { steps } = await generateText({ model, prompt: "Weather?", tools, prepareStep, stopWhen: stepCountIs(3) });
    const results = steps.map((step) => step.toolResults.map(({ input, output }) => [input, output]));
    assert.deepEqual(results, [[[{ city: "Zürich" }, "Rain"]], []]);
  }
});

test("an object is parsed", async () => {
  for (const model of Object.values(models)) {
    const { output } = await generateText({ model, messages: [question], output: Output.object({ schema: place }) });
    assert.deepEqual(output, { city: "Zürich" });
  }
});
