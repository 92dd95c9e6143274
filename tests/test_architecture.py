"""The rules that import-linter cannot check."""

import ast
import graphlib
import importlib.util
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from nerflab.backend.compute.launch import cache_folder
from nerflab.backend.core.jobs.tasks import Task, resolve
from nerflab.backend.core.method_table import IMAGE_BASED_METHODS, TRAINED_METHODS
from nerflab.blender_nerf.operators import background

ROOT = Path(__file__).parents[1]
FOLDERS = ("backend", "batch", "blender_nerf", "commands", "synthetic")
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes())
    for path in (*ROOT.glob("*.py"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*.py")))
}


def imports_of(source):
    """Those inside functions, and those for the type checker alone, count too."""
    for node in ast.walk(SOURCES[source]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = Path(source).parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                stems = base / name.name, base / name.name / "__init__", base, base / "__init__"
                yield next(f"{s.as_posix()}.py" for s in stems if f"{s.as_posix()}.py" in SOURCES)


def test_no_modules_import_each_other_in_a_circle():
    graph = {source: set(imports_of(source)) for source in SOURCES}
    assert "backend/core/camera.py" in graph["backend/core/dataset.py"]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)


@pytest.mark.parametrize("task", Task, ids=lambda task: task.name)
def test_a_task_exists_and_takes_the_keywords_that_it_is_given(task):
    if task == Task.RUN_ON_CLUSTER:
        pytest.importorskip("ray")
    signature, uses = inspect.signature(resolve(task)), 0
    for node in (node for tree in SOURCES.values() for node in ast.walk(tree)):
        if isinstance(node, ast.Call) and f"Task.{task.name}" in map(ast.unparse, node.args):
            dicts = [each for each in node.args if isinstance(each, ast.Dict)]
            names = [key.value for each in dicts for key in each.keys if key]
            if not task.name.startswith("BATCH"):  # whose caller has keywords of its own
                names += [keyword.arg for keyword in node.keywords if keyword.arg]
            signature.bind_partial(**dict.fromkeys(names), monitor=None)
            uses += 1
    assert uses


def test_the_tasks_of_blenders_bare_python_need_neither_bpy_nor_the_backends_packages():
    script = (
        "import sys; sys.modules.update(bpy=None, torch=None, numba=None, PIL=None, scipy=None);"
        "from nerflab.backend.core.jobs.tasks import resolve; list(map(resolve, sys.argv[1:]))"
    )
    tasks = Task.LIST_VIEWS, Task.CREATE_ENVIRONMENT, Task.PIP_INSTALL, Task.REMOVE_ENVIRONMENTS
    subprocess.run([sys.executable, "-P", "-c", script, *tasks], check=True)


def test_every_button_has_its_chain():
    for button in background.CLASSES:
        chain = resolve(f"blender_nerf.operators.chains.{button.chain_name}")
        assert inspect.isgeneratorfunction(chain), button.bl_idname


def test_the_table_of_methods_names_code_that_exists():
    for method in TRAINED_METHODS.values():
        inspect.signature(resolve(method.load)).bind("path", "device")
        inspect.signature(resolve(method.prepare)).bind("inputs")
    for method in IMAGE_BASED_METHODS.values():
        inspect.signature(resolve(method.open)).bind("views", "device", "field")


def test_no_code_compares_a_methods_name():
    names = {*TRAINED_METHODS, *IMAGE_BASED_METHODS} - {"nearest"}  # which is also a filter
    for source, tree in SOURCES.items():
        for test in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
            sides = [test.left, *test.comparators]
            sides += [item for side in sides for item in getattr(side, "elts", [])]
            compared = {side.value for side in sides if isinstance(side, ast.Constant)}
            assert not names & compared, f"{source}:{test.lineno}"


def test_kernels_call_only_what_their_cache_is_named_after():
    kernels = [source for source in SOURCES if "kernels" in source]
    assert kernels
    for source in kernels:
        for imported in imports_of(source):
            is_near = Path(imported).parent in (Path(source).parent, Path("backend/compute"))
            assert is_near or imported == "backend/core/camera.py", (source, imported)


def test_a_kernel_that_is_moved_or_whose_neighbour_changes_gets_a_new_cache(tmp_path, monkeypatch):
    def folder_of(package, neighbour="helpers.py", text="A = 1"):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        (folder / neighbour).write_text(text)
        (folder / "kernel.py").write_text("def kernel(index): pass")
        spec = importlib.util.spec_from_file_location(f"{package}.kernel", folder / "kernel.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        return cache_folder(module.kernel)

    first = folder_of("here")
    assert folder_of("here") == first
    changed = folder_of("there"), folder_of("here", "renamed.py"), folder_of("here", text="A = 2")
    assert first not in changed


def test_the_benchmarks_and_tools_import_names_that_exist():
    for script in (*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tools/*.py")):
        for node in ast.walk(ast.parse(script.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("nerflab"):
                if node.module.endswith("compute") and not importlib.util.find_spec("numba_cuda"):
                    continue
                names = [each.name for each in node.names]
                module = __import__(node.module, fromlist=names)
                assert all(hasattr(module, name) for name in names), (script.name, names)
