import numpy as np

import accel


def test_a_graph_and_its_program_print_their_operations():
    x = accel.input("x", 3, accel.Format(8))
    graph = accel.Graph({"y": accel.relu(np.array([[1, 2, 3], [4, 5, -6]]) @ x).named("layer")})
    *_, rectifier, output = str(graph).splitlines()
    assert rectifier.split() == ["t4", "=", "maximum", "t3,", "0", "(2,)", "#", "layer"]
    assert output == "output y = t4"
    assert str(graph.compile()).splitlines() == [
        "input x: s8.0 (3,)",
        "output y: s12.0 (2,)",
        "kernel layer over (2,):",
        "    v0 = sum over (3,) of (c0[3 i0 + r0] * x[r0])",
        "    y[i0] = max(v0, 0)",
    ]
