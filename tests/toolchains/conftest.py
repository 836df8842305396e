import pytest

from regfix.toolchains.process import Runner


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
