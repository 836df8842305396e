import pytest

from regfix.system.process import Runner


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Reports from the user's own runs must not decide a test, nor the tests fill that cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGFIX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_progress_lines(monkeypatch):
    """What a command prints must not depend on how busy the machine is."""
    monkeypatch.setattr("regfix.cli.streams.QUIET_SECONDS", 3600)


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
