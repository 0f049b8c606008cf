# Runs every trial afresh each night, since no cache key can see a hosted model change.
# Replace OWNER/dshreg@REF with the repository and commit that you take dshreg from.
name: Nightly agent sample

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sample:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # cases pin older commits
          persist-credentials: false

      # Install your agent here.

      - id: today
        run: echo "date=$(date -u +%F)" >> "$GITHUB_OUTPUT"

      - uses: OWNER/dshreg@REF
        with:
          label: candidate
          sample: ${{ steps.today.outputs.date }} # a second attempt on the same day resumes the first
          name: nightly # keeps these trials out of the store that pull requests restore
          jobs: 4
          max-size: 500MB
        env:
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
