"""What the two installed commands share. No Django."""
