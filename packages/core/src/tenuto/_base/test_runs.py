"""Whether this process is running tests."""

import os
import sys


def is_running_tests() -> bool:
    # What a test starts inherits the variables, and is no test.
    marks = {"PYTEST_VERSION", "PYTEST_CURRENT_TEST"}
    return "_pytest.config" in sys.modules and any(each in os.environ for each in marks)


def is_setting_up_a_test() -> bool:
    return os.environ.get("PYTEST_CURRENT_TEST", "").endswith("(setup)") and is_running_tests()
