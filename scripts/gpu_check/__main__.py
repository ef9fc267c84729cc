"""The command line of scripts/gpu-check."""

import argparse
import signal
import sys
from pathlib import Path

from gpu_check import ROOT
from gpu_check.build import Build
from gpu_check.session import SECONDS_A_STAGE, Stage, run_stages, stage_of
from gpu_check.stages import EMULATOR_STAGES, GPU_STAGES, Stages


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "scripts/gpu-check",
        description="Builds the CUDA kernels, and tests, profiles and times them on a GPU.",
        epilog="Arguments after -- go to pytest.",
    )
    add = parser.add_argument
    add("logs", nargs="?", type=Path, default="build/gpu-check", help="the folder for the logs")
    add("--stages", metavar="NAME,...", help=f"some of build, {', '.join(GPU_STAGES)}")
    add("--emulator", action="store_true", help="run the test stages on the host, with no GPU")
    add("--site", type=Path, metavar="FOLDER", help="where the build is kept between runs")
    add("--seconds", type=float, help=f"the limit of the run; {SECONDS_A_STAGE:.0f} for each stage")
    return parser


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = _parser()
    options = parser.parse_args(arguments[:split])
    known = ["build", *(EMULATOR_STAGES if options.emulator else GPU_STAGES)]
    names = known if options.stages is None else options.stages.split(",")
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no stage {unknown[0]!r} here; choose from {', '.join(known)}")

    site = options.site or ROOT / "build" / ("emulator-site" if options.emulator else "gpu-site")
    build = Build(site.resolve(), options.emulator)
    steps = Stages(build.variables(), options.emulator, arguments[split + 1 :])
    stages: dict[str, Stage] = {"build": build.make}
    stages |= {name: stage_of(getattr(steps, name)()) for name in names if name != "build"}
    # A build that was not asked for takes its time from the stages that were.
    seconds = SECONDS_A_STAGE * len(set(names)) if options.seconds is None else options.seconds
    return 0 if run_stages(stages, options.logs.resolve(), seconds) else 1


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.exit(main(sys.argv[1:]))
