"""A process that builds OpenCL programs, since one process builds only one at a time.

It is run as a file, so that it imports nothing of accel. Its arguments are a platform's name and a device's
number there. It says when it is ready, and then answers each source with its binary, in lines of JSON.
"""

import json
import sys

import pyopencl as cl


def main(platform_name: str, device_number: str) -> None:
    platform = next(each for each in cl.get_platforms() if each.name == platform_name)
    context = cl.Context([platform.get_devices()[int(device_number)]])
    print(json.dumps("ready"), flush=True)
    for line in sys.stdin:
        program = cl.Program(context, json.loads(line)).build(["-w"], cache_dir=False)  # type: ignore[arg-type]
        print(json.dumps(bytes(program.binaries[0]).decode("latin-1")), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
