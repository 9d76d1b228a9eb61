"""A model that grows by batches. docs/growing.md says what each step costs."""
