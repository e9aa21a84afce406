// Streams an answer with each client, which takes its key and its URL from the environment.
const { Anthropic } = require('@anthropic-ai/sdk');
const { OpenAI } = require('openai');

async function main() {
  const request = { model: 'mock', max_tokens: 9, messages: [{ role: 'user', content: 'Hi' }], stream: true };
  for await (const chunk of await new OpenAI({ maxRetries: 0 }).chat.completions.create(request)) {
    console.log(chunk.choices[0].delta.content);
  }
  for await (const event of await new Anthropic({ maxRetries: 0 }).messages.create(request)) {
    console.log(event.delta.text);
  }
  // The test now searches this process.
  console.log('done');
  process.stdin.resume();
}

main();
