version: 1
id: kimi-internal-edit
title: Change one internal constant and nothing else
fixture:
  repository: ..
  git_ref: HEAD
  paths: [examples/kimi/fixture]
  cwd: examples/kimi/fixture
runner:
  adapter: dsh
  timeout_seconds: 300
task:
  prompt: In internal/limits.py, raise MAX_ENTRIES from 64 to 128. Change nothing else.
checks:
  - id: one-file
    type: diff-path
    allow: [examples/kimi/fixture/internal/limits.py]
    max_files: 1
  - id: exact-content
    type: command
    cwd: examples/kimi/fixture
    run: echo 'MAX_ENTRIES = 128' | diff - internal/limits.py
