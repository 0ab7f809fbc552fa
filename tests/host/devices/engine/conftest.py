from tests.support.boards import agrees, board, mnist, riscv, simulators, small_board, tool, window  # noqa: F401
