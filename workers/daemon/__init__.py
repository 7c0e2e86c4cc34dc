"""`consortium-worker start`: a machine that works on a consortium's queue."""
