"""From a public task set to a suite.

    records -> clones -> hidden (which tests, run how) -> omnicode (a case's files) -> output

`grader/` is copied into the suite, and runs in the workspace as the check of the task.
"""
