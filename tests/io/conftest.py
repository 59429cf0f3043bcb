import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, with its line ends as they are."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
