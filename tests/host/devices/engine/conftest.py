from tests.support.boards import agrees, board, mnist, simulators, small_board, tool, window  # noqa: F401
