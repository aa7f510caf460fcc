import os
import shutil
import subprocess
import sys
from pathlib import Path

from onthefly_sim.base import kernels

HEAD = "from package.base.kernels import kernel\n"


def package_in(folder):
    (folder / "package" / "base").mkdir(parents=True)
    shutil.copy(kernels.__file__, folder / "package" / "base")
    (folder / "package" / "inner.py").write_text(f"{HEAD}@kernel\ndef inner(): return 1\n")
    (folder / "package" / "outer.py").write_text(
        f"{HEAD}from package.inner import inner\n@kernel\ndef outer(): return inner()\n"
    )
    return folder / "package"


def run(folder, **variables):
    script = "from package.outer import outer; print(outer())"
    environment = {key: value for key, value in os.environ.items() if "CACHE" not in key} | variables
    return int(subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder, env=environment))


def test_a_change_in_a_called_kernel_reaches_its_cached_caller(tmp_path):
    inner = package_in(tmp_path) / "inner.py"
    assert run(tmp_path) == 1
    assert list(Path(tmp_path).rglob("outer*.nbi"))
    inner.write_text(inner.read_text().replace("return 1", "return 2"))
    assert run(tmp_path) == 2


def test_kernels_run_where_no_folder_is_writable(tmp_path):
    # A file in the folder's place stops root too.
    (package_in(tmp_path) / "__pycache__").touch()
    assert run(tmp_path, HOME=os.devnull) == 1
