import pytest

from accel import InputError
from accel.host.devices.names import compared_backends, group_members


@pytest.mark.parametrize(
    ("text", "members", "weights"),
    [
        ("cpu", ["cpu"], None),
        ("mmap:/a+b+CPU", ["mmap:/a+b", "CPU"], None),
        ("75%cpu+2.5%opencl:1", ["cpu", "opencl:1"], [75, 2.5]),
    ],
)
def test_a_group_is_split_at_plus_signs_before_backends(text, members, weights):
    assert group_members(text) == (members, weights)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (" numpy, cpu,,numpy,", ["numpy", "cpu"]),
        ("serial:/dev/x,baud=9600,cpu+rtl", ["serial:/dev/x,baud=9600", "cpu+rtl"]),
        ("numpy+cpu", ["numpy", "cpu"]),
    ],
)
def test_a_list_keeps_settings_with_their_backend(text, names):
    assert compared_backends(text, "--check") == names


@pytest.mark.parametrize("text", ["", "cpu", "cpu,cpu"])
def test_a_check_needs_two_backends(text):
    with pytest.raises(InputError, match=f"--check names only '{text}'"):
        compared_backends(text, "--check")
