"""Save a model as one file, and load it. docs/saving.md defines the format."""
