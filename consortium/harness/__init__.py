"""Making a task of ours from one of lm-evaluation-harness, on a member's own machine."""
