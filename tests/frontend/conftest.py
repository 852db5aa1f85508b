import pytest


@pytest.fixture
def compiled(reference, monkeypatch):
    """The modules that the default device has been asked to compile, with empty shared caches."""
    from stepwell.frontend import execution

    modules, compile = [], reference.compile
    monkeypatch.setattr(reference, "compile", lambda m: modules.append(m) or compile(m))
    monkeypatch.setattr(execution, "_executables", execution.Cache(64))
    return modules
