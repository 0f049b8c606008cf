# Sends DSH's requests to Kimi Code. The key stays in the environment.
- id: llm-pi-ai
  config:
    providers:
      kimi-coding:
        apiKeyEnv: KIMI_API_KEY
- id: agent-default-model
  config:
    provider: kimi-coding
    model: kimi-for-coding
