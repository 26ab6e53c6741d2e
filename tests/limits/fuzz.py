"""Runs each property of the parsers under atheris, which steers by coverage. `make fuzz` calls this."""

import argparse
import io
import re
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))
with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["crossdock", "cronsim"]):
    from support.fuzzing import PROPERTIES

BETWEEN = "\x1f"
SLOW_SECONDS = 10


def arguments(name, data):
    count = len(PROPERTIES[name].words)
    return [*data.decode(errors="ignore").split(BETWEEN, count - 1), *[""] * count][:count]


def fuzz(name, flags):
    def check(data):
        try:
            PROPERTIES[name].check(*arguments(name, data))
        except Exception as error:
            raise AssertionError(f"for {arguments(name, data)!a}: {error!r}") from error

    atheris.Setup([sys.argv[0], *flags], check)
    atheris.Fuzz()


def survives(name, seconds, folder):
    """In a process of its own, since libFuzzer ends the one that it runs in."""
    words = {BETWEEN, *(word for words in PROPERTIES[name].words for word in words)}
    (folder / "words").write_text(
        "".join('"\\x' + word.encode().hex(" ").replace(" ", "\\x") + '"\n' for word in words)
    )
    flags = [f"-max_total_time={seconds}", f"-timeout={SLOW_SECONDS}", "-len_control=20", "-print_final_stats=1"]
    flags += [f"-dict={folder / 'words'}", f"-exact_artifact_path={folder / 'finding'}"]
    done = subprocess.run([sys.executable, __file__, "--child", name, *flags], capture_output=True)
    said = (done.stdout + done.stderr).decode(errors="replace")
    inputs = re.search(r"number_of_executed_units: (\d+)", said)
    print(
        f"{int(inputs[1]) if inputs else 0:>10,} inputs  {'FAILED' if done.returncode else 'ok':6}  {name}", flush=True
    )
    if done.returncode:
        print(done.stdout.decode(errors="replace") or said[-2000:])
    if (folder / "finding").exists():
        print(f"Add to FINDINGS in test_parsers.py: {arguments(name, (folder / 'finding').read_bytes())!a}\n")
    return not done.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="for each property")
    parser.add_argument("only", nargs="*", help="words from the names of the properties to run")
    options, results = parser.parse_args(), []
    for name in PROPERTIES:
        if any(word in name for word in options.only or [""]):
            with tempfile.TemporaryDirectory() as folder:
                results.append(survives(name, options.seconds, Path(folder)))
    sys.exit(not all(results))


if __name__ == "__main__":
    fuzz(sys.argv[2], sys.argv[3:]) if sys.argv[1:2] == ["--child"] else main()
