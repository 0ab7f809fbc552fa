from tests.host.conftest import command  # noqa: F401
from tests.support.boards import agrees, mnist, riscv, simulators, tool, window  # noqa: F401
