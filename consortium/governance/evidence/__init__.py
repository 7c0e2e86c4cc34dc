"""What voters are shown of a task: checks of its data, its pilot, and its health in service."""
