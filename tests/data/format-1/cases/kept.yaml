version: 1
id: kept
fixture: {repository: ../..}
runner: {adapter: command, command: ./agent}
task: {prompt: Leave the API alone.}
checks:
  - {id: api, type: diff-path, forbid: [api.txt]}
