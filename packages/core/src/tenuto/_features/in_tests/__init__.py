"""The setting `in_tests`: an app with no server."""
