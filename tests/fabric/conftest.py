from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fabric.pair import running_node
from tests.probes.conftest import _knobs, _nccl_doubles, _perftest, knobs, libnccl, perftest, rebuild  # noqa: F401


@pytest.fixture
def here(tmp_path, perftest):  # noqa: F811
    with running_node(tmp_path / "here", "mlx5_0", "mlx5_1") as node:
        yield node


@pytest.fixture
def there(tmp_path, perftest):  # noqa: F811
    """Its devices have the same names, in the other order."""
    with running_node(tmp_path / "there", "mlx5_1", "mlx5_0") as node:
        yield node


@pytest.fixture
def meanwhile():
    with ThreadPoolExecutor(2) as pool:
        yield pool.submit
