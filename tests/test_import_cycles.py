"""No module imports itself through others, not even from inside a function."""

import graphlib

import grimp


def test_the_package_has_no_import_cycles():
    # grimp reads every import statement of a file, including those in functions.
    graph = grimp.build_graph(
        "paddlespeech_ckpt", exclude_type_checking_imports=True, cache_dir=None
    )
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "paddlespeech_ckpt.job.train" in imports["paddlespeech_ckpt.cli.train"]  # a late import
    graphlib.TopologicalSorter(imports).prepare()  # Its error lists the modules of a cycle.
