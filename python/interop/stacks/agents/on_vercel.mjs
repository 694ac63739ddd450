import fs from "node:fs";
import process from "node:process";
import { anthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [format, mode] = process.argv.slice(2);
const { GOOGLE_GEMINI_BASE_URL, GEMINI_API_KEY, MAIL_URL } = process.env;
const google = createGoogleGenerativeAI({
  baseURL: GOOGLE_GEMINI_BASE_URL,
  apiKey: GEMINI_API_KEY,
});
const models = { chat: openai.chat, responses: openai.responses, anthropic, google };

const taking = (execute) => tool({ inputSchema: z.object({ note: z.string() }), execute });
const tools = {
  open_ticket: taking(() => {
    fs.appendFileSync("tickets.txt", "x");
    return `ticket ${fs.statSync("tickets.txt").size}`;
  }),
  send_mail: taking(async ({ note }) => {
    const body = JSON.stringify({ body: note });
    return (await (await globalThis.fetch(MAIL_URL, { method: "POST", body })).json()).id;
  }),
  look_up: taking(() => "40 60"),
  refund: taking(({ note }) =>
    String(
      note
        .split(" ")
        .slice(1)
        .reduce((a, b) => a + Number(b), 0),
    ),
  ),
};

const request = {
  model: models[format]("m"),
  system: `Be brief. It is ${Date.now()}.`,
  prompt: "Refund order 7",
  maxOutputTokens: 99,
  tools,
  stopWhen: stepCountIs(10),
};
const result = mode === "stream" ? streamText(request) : await generateText(request);
process.stdout.write(`${await result.text}\n`);
