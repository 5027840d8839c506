from tests.watchers.fixtures import no_pauses, start  # noqa: F401
