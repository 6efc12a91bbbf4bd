"""One module per library, imported by the producer and by the worker of each trial.

A module has `WORKER`, the real worker command, and one function per way of submitting (`loop`,
`bulk`, `coroutines`, `workflow`), which submits a job for each of its indexes. An optional
`prepare()` creates the tables, and `stored()` counts results where saving them can fall far behind
running the jobs. Storage and variant come from `benchmarks.setting`.
"""
