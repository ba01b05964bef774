"""The test kit. Its public names are in tenuto.testing."""
