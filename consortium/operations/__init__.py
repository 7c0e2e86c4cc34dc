"""The periodic tick, founding, the demonstration, backup and health."""
