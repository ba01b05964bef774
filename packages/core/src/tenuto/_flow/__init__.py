"""Flow control inside workflows: semaphores, and one activity over many items."""
