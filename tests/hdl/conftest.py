from tests.host.conftest import command  # noqa: F401
from tests.support.boards import agrees, mnist, simulators, tool, window  # noqa: F401
