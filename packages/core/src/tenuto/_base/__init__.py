"""What every layer may use: errors, durations, and running async code from blocking code."""
