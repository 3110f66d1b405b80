"""From a call to a published model: checking, planning memory, resuming and committing."""
