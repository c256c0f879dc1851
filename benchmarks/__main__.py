import argparse
import importlib
import platform

from joblib import cpu_count

# Each is imported only when it is run: those of training need only torch and its kin.
_NAMES = ("ingest", "features", "graphs", "mice", "scaling", "memory", "bootstrap")
_NAMES += ("hourly", "one_patient", "chirp", "sequences")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("name", choices=_NAMES)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see NAME --help")
    given = parser.parse_args()
    benchmark = importlib.import_module(f"benchmarks.{given.name}")
    own = argparse.ArgumentParser(f"{parser.prog} {given.name}", description=benchmark.__doc__)
    benchmark.add_options(own)
    options = vars(own.parse_args(given.options))
    print(f"{cpu_count()} cores of {platform.machine()}, Python {platform.python_version()}")
    print(f"ratio: {benchmark.run(**options):.2f}")
