"""What every part of the server rests on: stored files, the global lock, triggers."""
