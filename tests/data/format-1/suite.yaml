version: 1
labels:
  baseline: {env: {MODE: batch}}
