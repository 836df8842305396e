import pytest

from regfix.toolchains.process import Runner


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("REGFIX_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "toolchains-cache"))


@pytest.fixture
def commands(monkeypatch):
    """Every command that gets run."""
    seen = []
    run = Runner.run

    def recording(self, command, *arguments, **options):
        seen.append(list(command))
        return run(self, command, *arguments, **options)

    monkeypatch.setattr(Runner, "run", recording)
    return seen
