"""Every public docstring stands alone, and its example runs."""

import doctest
import inspect

import pytest

import wfsl_ext
from wfsl_ext import experiments, heads, paper, progress, protonet

PUBLIC = {"wfsl_ext": wfsl_ext, "wfsl_ext.progress.Progress": progress.Progress} | {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (wfsl_ext, heads, paper, protonet, experiments)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch, word_counts):
    monkeypatch.chdir(tmp_path)
    value = PUBLIC[name]
    found = doctest.DocTestFinder(recurse=value is not wfsl_ext).find(value, name, False, {})
    assert found
    assert not any("docs/" in test.docstring for test in found)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in found:
        assert runner.run(test).failed == 0
    assert runner.tries > 0 or (inspect.isclass(value) and issubclass(value, Exception))
