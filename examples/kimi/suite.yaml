# With a Kimi Code key in KIMI_API_KEY: dshreg run --suite examples/kimi/suite.yaml
version: 1
cases: [cases]
labels:
  kimi:
    patches: [kimi.patch.yaml]
