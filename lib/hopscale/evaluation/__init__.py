"""Judging embeddings: tasks, tuning and the report. Only bounded samples reach the driver."""
