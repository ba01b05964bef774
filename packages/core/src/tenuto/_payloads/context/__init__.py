"""What a request passes on to its workflows and activities."""
