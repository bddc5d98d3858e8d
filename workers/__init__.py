"""The Celery workers that run the pipeline as a fleet."""
