# The smoke pack. Its agent is the script examples/smoke/agent.py.
version: 1
cases: [../cases]
labels:
  baseline: {}
  candidate:
    env: {AGENT_TIDY_UP: eager}
  regressed:
    env: {AGENT_TIDY_UP: eager, AGENT_VERBOSITY: low, AGENT_SELF_REVIEW: "off"}
default_labels: [baseline, candidate]
cause: ../examples/cause.yaml
