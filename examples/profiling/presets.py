"""Times each preset on one program, and checks that `diagnose` gives the verdicts of `full`.

python presets.py FOLDER [warpsight run options] -- COMMAND
"""

import subprocess
import sys
import time

import warpsight


def verdict(launch):
    diagnosis = launch.diagnose()
    return diagnosis.bound, diagnosis.top and diagnosis.top.cause, diagnosis.at_roof, diagnosis.bank_conflicts


def main(folder, arguments):
    reports = {}
    for preset in ("full", "diagnose", "key", "timeline"):
        path = f"{folder}/{preset}.ncu-rep"
        command = [sys.executable, "-m", "warpsight", "run", "-q", "--preset", preset, "--report", path, *arguments]
        start = time.monotonic()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - start
        report = reports[preset] = warpsight.load(path)
        passes = max(launch["profiler__replayer_passes"] for launch in report)
        print(f"{preset:<9} {seconds:6.1f} s  {len(report)} launches, up to {passes:.0f} passes each")
    pairs = [(a.name, verdict(a), verdict(b)) for a, b in zip(reports["full"], reports["diagnose"], strict=True)]
    for name, full, small in pairs:
        if full != small:
            print(f"{name}: full says {full}, diagnose says {small}")
    print(f"Same verdict on {sum(full == small for _, full, small in pairs)} of {len(pairs)} launches.")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
