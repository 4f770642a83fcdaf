import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime before we do.

# `pytest --hypothesis-profile=explore` searches longer, with fresh seeds.
settings.register_profile(
    "explore", max_examples=1000, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "quick", settings.get_profile("explore"), max_examples=60, derandomize=True, database=None
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which lives beside the checkout and is not part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data sets in ../shared/data, which is absent")
    return folder


@pytest.fixture(scope="module")
def browser():
    """Chromium from the PATH, driven by Playwright."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from benchmarks.serving import CHROMIUM_FLAGS

    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def trials(request):
    """How many of a test's random trials to make: a tenth, or with --slow all."""
    return lambda count: count if request.config.getoption("--slow") else count // 10


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("takes long, so it is left to CI: pass --slow")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also the longest tests, and more trials")
    parser.addoption("--pytorch", action="store_true", help="also compare with PyTorch's models")
    parser.addoption("--install", action="store_true", help="also test installing, which is slow")
