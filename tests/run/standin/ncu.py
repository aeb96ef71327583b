"""A stand-in for ncu. It runs the program, whose `fakegpu.launch` calls replay recorded launches into the report.

Its messages and exit statuses are those of ncu 2025.3. FAKE_* variables make it misbehave.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys

SWITCHES = {"--nvtx", "--version", "--query-metrics", "--verbose", "--disable-profiler-start-stop"}
VALUED = {
    "--set", "--section", "--metrics", "--import-source", "--clock-control", "--cache-control", "--replay-mode",
    "--target-processes", "--kernel-name", "-k", "--launch-skip", "--launch-count", "--profile-from-start",
    "--nvtx-include", "--export", "--devices", "--query-metrics-collection", "--graph-profiling", "--kernel-name-base",
    "--kernel-id", "--launch-skip-before-match", "--kill",
}  # fmt: skip


def fail(message):
    print(f"==ERROR== {message}")
    sys.exit(1)


def parse(arguments):
    flags = {}
    while arguments and arguments[0].startswith("-"):
        flag = arguments.pop(0)
        if flag not in SWITCHES | VALUED:
            fail(f"unrecognised option '{flag}'. Use --help for further details.")
        if flag in flags and flag not in ("--section", "--nvtx-include"):
            fail(f"option '{flag}' cannot be specified more than once. Use --help for further details.")
        flags.setdefault(flag, []).append(arguments.pop(0) if flag in VALUED else "")
    return flags, arguments


def main():
    flags, program = parse(sys.argv[1:])
    if "--version" in flags:
        print("NVIDIA (R) Nsight Compute Command Line Profiler\nVersion 2025.3.1.0 (build 1) (public-release)")
    elif not program:
        with open(os.path.join(os.environ["FAKE_RECORDING"], "query.txt")) as table:
            print(table.read() if "--query-metrics" in flags else "")
    else:
        profile(flags, program)


def profile(flags, program):
    whole = "range" in flags.get("--replay-mode", [""])[0]
    for flag in ("--import-source", "--kernel-name", "--profile-from-start"):
        if whole and flag in flags:
            fail(f"Option {flag[2:]} is not supported during range replay.")
    with open(os.environ["FAKE_CALLS"], "a") as calls:
        # A sweep runs one ncu for each GPU at once, and a line this long takes more than one write.
        fcntl.flock(calls, fcntl.LOCK_EX)
        print(json.dumps({**flags, "program": program, "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}), file=calls)
    report = flags["--export"][0].replace("%%", "%") + ".ncu-rep"
    if os.path.exists(report):
        fail(f"File {report} already exists. Use '-f' for overwriting the file.")
    signal.signal(signal.SIGTERM, lambda *_: print("==PROF== Received signal", flush=True))
    status = abs(subprocess.call(program, env={**os.environ, "FAKE_SESSION": json.dumps([flags, report])}))
    status = 0 if status == signal.SIGKILL and "--kill" in flags else status
    if status:
        print(f"==ERROR== The application returned an error code ({status}).")
    if not os.path.exists(report):
        print("==WARNING== No kernels were profiled.")
    elif os.environ.get("FAKE_REPZ"):
        import zstandard

        with open(report, "rb") as plain, open(report + "z", "wb") as packed:
            packed.write(zstandard.compress(plain.read()))
        os.remove(report)
    sys.exit(status)


main()
