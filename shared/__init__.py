"""Records, settings, images, the queue and the result store."""
