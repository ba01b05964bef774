"""What an app defines, how it is found, and how it is checked."""
