"""What is wrong with an app, found before it runs."""
