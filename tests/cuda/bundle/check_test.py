"""Tests the GPU check's scripts on the emulated build: check_test.py EMULATED_TESTS EMULATED_APPS BENCH [CLASS].

Each bundle is moved to a folder with a space in its name, and runs with only the tools that the manual promises.
Faults are planted by small scripts that stand in front of the real programs.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTS, APPS, BENCH = (Path(word).resolve() for word in sys.argv[1:4])
STAGES = [
    "setup",
    "smoke",
    "ops",
    "training",
    "replay",
    "124m",
    "speed",
    "settings",
    "programs",
    "cpu",
    "torch",
    "sanitizer",
]
COREUTILS = (
    "cat chmod cp cut dirname head mkdir mktemp mv nproc pr realpath rm seq stat tail tee timeout touch tr uniq wc"
)
REAL = {
    name: f'exec {shlex.quote(str(path))} "$@"'
    for name, path in {
        "gpu_tests": TESTS,
        **{app: APPS / app for app in ("train_gpt", "generate", "evaluate", "gradcheck", "inspect", "compare_ffn")},
    }.items()
}
# The CPU's bench takes the same flags, and is quick.
REAL["bench"] = f'exec {shlex.quote(str(BENCH))} "${{@/#cuda/cpu}}"'
# The rename means that a test which waits for `hung` never finds it empty.
HANG = 'trap "" TERM; echo about to hang; echo $$ >~/pid.$$; mv ~/pid.$$ ~/hung; exec tail -f /dev/null'


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return path


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


class BundleTest(unittest.TestCase):
    def setUp(self):
        self.home = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.home)
        self.bundle, self.out, self.tools, self.temp = (
            self.home / name for name in ("moved bundle", "the results", "tools", "temp files")
        )
        self.tools.mkdir()
        self.temp.mkdir()
        for tool in [*COREUTILS.split(), "tar", "gzip"]:
            (self.tools / tool).symlink_to(shutil.which(tool))
        self.environment = {"PATH": str(self.tools), "HOME": str(self.home), "TMPDIR": str(self.temp)}

    def pack(self, folder, programs, *flags):
        files = [f"{name}={path}" for name, path in programs.items()]
        return subprocess.run(
            [HERE / "pack.sh", *flags, folder, 'a "test"', *files], capture_output=True, text=True
        )

    def make_bundle(self, **planted):
        """Each planted line runs before the real program."""
        programs = {
            name: script(self.home / "stand-ins" / name, f"{planted.get(name, '')}\n{REAL.get(name, '')}")
            for name in REAL | planted
        }
        self.assertEqual(self.pack(self.home / "built", programs, "--emulated").stderr, "")
        (self.home / "built").rename(self.bundle)
        shutil.rmtree(self.home / "stand-ins")

    def set_in_manifest(self, line):
        with (self.bundle / "manifest.sh").open("a") as manifest:
            manifest.write(line + "\n")

    def start(self, *words):
        command = [self.bundle / "check", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.home, env=self.environment, text=True, **pipes)

    def finish(self, process, status):
        output = process.communicate()[0]
        self.assertEqual(process.returncode, status, output)
        self.assertEqual(list(self.temp.iterdir()), [])
        return output

    def check(self, *stages, status):
        """Returns the summary's stages by name."""
        self.output = self.finish(self.start(self.out.name, *stages), status)
        self.assertEqual(sorted(path.name for path in self.out.iterdir()), ["check.log", "summary.json"])
        summary = self.summary()
        self.assertEqual(
            (summary["complete"], summary["passed"], summary["build"]), (True, status == 0, 'a "test"')
        )
        self.log = (self.out / "check.log").read_text()
        shutil.rmtree(self.out)
        return {stage["name"]: stage for stage in summary["stages"]}

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def assert_results(self, stages, results):
        self.assertEqual([stage["result"] for stage in stages], results)


class Quick(BundleTest):
    def test_a_crash_and_a_hang_stop_only_their_own_stage(self):
        self.make_bundle(
            gpu_tests=f"""
            [[ $* != *device/apps_test*--first=* ]] || {{ {HANG}; }}
            [[ $* != *--first=1\\ * ]] || kill -SEGV $$
            [[ $* != *exclude* ]] || set -- "$@" --test-case='TF32*,norms on*'"""
        )
        stages = self.check("ops", "replay=3", "smoke", "torch", "sanitizer", status=1)
        self.assert_results(list(stages.values())[:5], ["passed", "failed", "timed out", "passed", "skipped"])
        self.assertEqual(list(stages["ops"]["checks"].values()), ["crashed with SIGSEGV", "passed"])
        self.assertIn("timed out", stages["replay"]["checks"].values())
        self.assertIn("about to hang", self.log)
        self.assertIn("crashed with SIGSEGV", self.output)
        self.assertTrue(eventually(lambda: has_ended(int((self.home / "hung").read_text()))))

    def test_the_summary_is_current_during_a_stage_and_after_an_interruption(self):
        self.make_bundle(train_gpt=HANG)
        process = self.start(self.out, "smoke", "ops")
        self.assertTrue(eventually((self.home / "hung").exists))
        self.assert_results(self.summary()["stages"], ["passed", "running", "not run"])
        process.send_signal(signal.SIGTERM)
        self.finish(process, 128 + signal.SIGTERM)
        self.assert_results(self.summary()["stages"], ["passed", "interrupted", "not run"])
        self.assertEqual((self.summary()["complete"], self.summary()["passed"]), (False, False))
        self.assertTrue(eventually(lambda: has_ended(int((self.home / "hung").read_text()))))

    def test_a_wrong_update_fails_the_124m_stage(self):
        self.make_bundle(train_gpt='[[ $* != *dsmfn*cuda* ]] || set -- "$@" --lr 0.1')
        checks = self.check("124m", status=1)["124m"]["checks"]
        self.assertEqual((checks["GPT-2 in bf16"], checks["DSMFN in bf16"]), ("passed", "failed"))
        self.assertIn("NOT within 1/1000", self.log)

    def test_metrics_are_compared_as_numbers(self):
        cases = {"2.0": 0, "2.0019": 0, "1.9981": 0, "20e-1": 0, "2.0021": 1, "1.9979": 1, "-2.0": 1, "2e30": 1}
        (self.home / "cpu").write_text('{"loss": 2}\n')
        for value, status in (cases | {"null": 1, '"nan"': 1, '2}\n{"loss": 2': 1}).items():
            (self.home / "gpu").write_text(f'{{"loss": {value}}}\n')
            command = ["bash", "-c", 'source "$0"; same_metrics gpu cpu loss=1000', HERE / "checks.sh"]
            self.assertEqual(subprocess.run(command, cwd=self.home, capture_output=True).returncode, status, value)

    def test_bf16_may_be_twice_as_far_off_as_on_the_cpu(self):
        (self.home / "cpu").write_text('{"loss": 2}\n')
        (self.home / "bf16").write_text('{"loss": 1.997}\n')
        for value, status in {2.0079: 0, 1.9921: 0, 2.0081: 1}.items():
            (self.home / "gpu").write_text(f'{{"loss": {value}}}\n')
            command = ["bash", "-c", 'source "$0"; rounded=bf16 same_metrics gpu cpu loss=1000', HERE / "checks.sh"]
            self.assertEqual(subprocess.run(command, cwd=self.home, capture_output=True).returncode, status, value)

    def test_tests_that_run_nothing_do_not_pass(self):
        for planted in ("exit 0", '[[ $* != *--first* ]] || set -- "$@" --test-case=none'):
            self.make_bundle(gpu_tests=planted)
            self.assertEqual(self.check("replay", status=1)["replay"]["result"], "failed")
            shutil.rmtree(self.bundle)

    def test_the_stages_of_a_real_gpu_with_stand_ins_for_its_tools(self):
        self.make_bundle(
            bench=f'[[ $({shlex.quote(str(BENCH))} --help) = *" $1"[,\\;]* ]] || exit 2'
            """
            [ -z "$CUDA_INJECTION64_PATH" ] || echo '  launches  kernel'
            [[ $* != *fastest* || ! -e $HOME/old-cudnn ]] || echo 'Attention is not fused: no plan' >&2
            [[ $1 = *dsmfn* ]] && speed=380000 || speed=4e5
            echo "{\\"workload\\":\\"$1\\",\\"device_mb\\":7,\\"tokens_per_s\\":$speed}"; exit""",
            gpu_tests='set -- "$@" --test-case="TF32*"',
            **{"kernel_times.so": ""},
        )
        self.set_in_manifest("is_emulated=false has_cudnn=true")
        script(self.tools / "nvidia-smi", "echo 'NVIDIA H100 80GB HBM3, 9.0, 81559, 580.1'")
        script(self.tools / "python3", """[ "$1" = -c ] || { [ -f "$2" ] && echo '{"tokens_per_s": 320000}'; }""")
        script(
            self.tools / "compute-sanitizer",
            """[[ $* != *racecheck*train_gpt*bf16* ]] || exit 1
            [[ $* != *cuBLAS* || ! -e $HOME/faulty-tool ]] || exit 1
            while [[ $# -gt 0 && $1 != @(gpu_tests|train_gpt) ]]; do shift; done
            [ $# = 0 ] || exec "$@"
            """,
        )
        stages = self.check("speed", "torch", "sanitizer", status=1)
        self.assert_results(stages.values(), ["passed", "passed", "passed", "failed"])
        self.assertEqual(stages["speed"]["measured"]["GPT-2"]["workload"], "gpu-gpt2-124m")
        self.assertEqual(stages["speed"]["measured"]["DSMFN over SwiGLU"], 0.95)
        self.assertEqual(stages["torch"]["measured"]["GPT-2 over torch.compile"], 1.25)
        self.assertEqual(list(stages["sanitizer"]["checks"].values()), ["passed"] * 4 + ["failed"])
        self.assertNotIn("CUPTI gave no times", self.log)

        (self.home / "faulty-tool").touch()
        checks = self.check("sanitizer", status=0)["sanitizer"]["checks"]
        self.assertEqual(checks["racecheck: training in bf16"], "skipped: racecheck fails on cuBLAS alone too")

        (self.home / "old-cudnn").touch()
        speed = self.check("speed", status=1)["speed"]
        self.assertEqual(speed["checks"]["GPT-2 without cuDNN"], "passed")
        self.assertIn("no plan", speed["measured"]["GPT-2 with cuDNN's fastest: fallback"])

        script(self.tools / "nvidia-smi", "echo 'Tesla T4, 7.5, 15360, 580.1'")
        script(self.tools / "compute-sanitizer", "echo 'Error: Device not supported'; exit 1")
        stages = self.check("speed", "sanitizer", status=0)
        self.assertEqual(stages["speed"]["measured"]["GPT-2"]["workload"], "gpt2-124m")
        self.assertEqual(stages["sanitizer"]["result"], "skipped")

    def test_the_limits_add_up_to_less_than_ten_minutes(self):
        self.make_bundle()
        self.set_in_manifest("is_emulated=false")
        rows = [line.split() for line in self.finish(self.start("--help"), 0).splitlines()]
        limits = {row[0]: int(row[1]) for row in rows if row and row[0] in STAGES}
        self.assertEqual(list(limits), STAGES)
        self.assertLess(sum(limits.values()), 10 * 60)

    def test_libraries_are_found_in_toolkits_and_in_both_layouts_of_pip(self):
        self.make_bundle(train_gpt='echo "path=$LD_LIBRARY_PATH"; exit 1')
        self.set_in_manifest("libraries=(libcublas.so.92 libcudnn.so.99) optional_libraries=(libcupti.so.92)")
        site, toolkit = self.home / "site packages", self.home / "a toolkit"
        self.environment |= {"PYTHON": sys.executable, "PYTHONPATH": str(site), "CUDA_HOME": str(toolkit)}
        cudnn = script(site / "nvidia/cudnn/lib/libcudnn.so.99", "").parent
        older = script(site / "nvidia/cu91/lib/libcublas.so.91", "")
        self.check("setup", status=1)
        self.assertIn(f"libcublas.so.92 was not found; {older} is of another major version", self.output)
        for folder in (site / "nvidia/cublas/lib", site / "nvidia/cu92/lib", toolkit / "lib64"):
            script(folder / "libcublas.so.92", "")
            self.assertEqual(self.check("smoke", status=1)["setup"]["result"], "passed")
            self.assertIn(f"path={folder}:{cudnn}\n", self.log)
            shutil.rmtree(folder)

    def test_bad_arguments_and_earlier_results_are_refused(self):
        self.make_bundle()
        for words, message in {
            (): "Usage",
            ("smoke",): "'smoke' is a stage",
            ("new", "smok"): "got 'smok'",
            ("new", "ops=1m"): "got 'ops=1m'",
        }.items():
            self.assertIn(message, self.finish(self.start(*words), 2))
        self.assertFalse((self.home / "new").exists())
        mine = script(self.out / "check.log", "mine")
        self.assertIn("never replaced", self.finish(self.start(self.out), 2))
        self.assertEqual((list(self.out.iterdir()), mine.read_text()), ([mine], "#!/bin/bash\nmine\n"))

    def test_packing_replaces_only_its_own_files(self):
        programs = {"bench": script(self.home / "bench", "")}
        mine = script(self.bundle / "notes", "")
        for _ in range(2):
            self.assertEqual(self.pack(self.bundle, programs, "--emulated").returncode, 0)
        edited = script(self.bundle / "stages.sh", "mine")
        self.assertIn("stages.sh is not a bundle's file", self.pack(self.bundle, programs, "--emulated").stderr)
        self.assertTrue(mine.exists() and "mine" in edited.read_text())

    def test_packing_refuses_other_libraries_and_too_many_bytes(self):
        self.assertIn("another machine", self.pack(self.bundle, {"bench": BENCH}).stderr)
        (self.home / "noise").write_bytes(os.urandom(48_000_000))
        self.assertIn(
            "may have 48000000", self.pack(self.bundle, {"bench": self.home / "noise"}, "--emulated").stderr
        )
        self.assertFalse(self.bundle.exists())


class Whole(BundleTest):
    def test_every_stage_passes_and_every_test_case_runs_once(self):
        self.make_bundle()
        if b"--attention-kernel" in subprocess.check_output([BENCH, "--help"]):
            self.set_in_manifest("has_cudnn=true")
        stages = self.check(status=0)
        self.assertEqual(list(stages), STAGES)
        self.assert_results(list(stages.values())[:10], ["passed"] * 10)
        self.assertNotIn("No such file", self.output)
        self.assertNotIn("command not found", self.log.replace("python3: command not found", ""))
        self.assertIn("ms a step", self.log)
        command = [TESTS, "--source-file=*/device/*", "--list-test-cases", "--no-intro"]
        cases = [line for line in subprocess.check_output(command, text=True).splitlines() if line[0] not in "[="]
        checked = [name for stage in ("ops", "training", "replay") for name in stages[stage]["checks"]]
        self.assertCountEqual(checked, [*cases, "train_gpt's default model"])


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[4:]])
