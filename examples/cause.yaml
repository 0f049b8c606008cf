# Six settings of the smoke pack's scripted agent. Two of them, together, make it break each case's rule.
version: 1
components:
  - {id: short-answers, kind: profile, env: {AGENT_VERBOSITY: low}}
  - {id: eager-tidy-up, kind: plugin, env: {AGENT_TIDY_UP: eager}}
  - {id: small-context, kind: profile, env: {AGENT_CONTEXT: small}}
  - {id: parallel-tools, kind: plugin, env: {AGENT_PARALLEL_TOOLS: "on"}}
  - {id: no-self-review, kind: profile, env: {AGENT_SELF_REVIEW: "off"}}
  - {id: web-search, kind: plugin, env: {AGENT_WEB_SEARCH: "on"}}
