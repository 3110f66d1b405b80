"""The sections of docs/performance.md. Each takes a `Bench` and returns its Markdown."""
