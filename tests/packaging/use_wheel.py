"""Run in a fresh environment. The wheel must compute, and bring all the libraries for that."""

import re
from pathlib import Path


def mapped():
    return set(re.findall(r"/\S+\.so\S*", Path("/proc/self/maps").read_text()))


before = mapped()

import nd  # noqa: E402

a = nd.Generator(1).normal((300, 300), dtype=nd.float64)
assert nd.max(abs(nd.linalg.inv(a) @ a - nd.eye(300))) < 1e-8
assert nd.max(abs(nd.sum(nd.linalg.eigvals(a[:9, :9])) - nd.linalg.trace(a[:9, :9]))) < 1e-12

of_languages = re.compile(r"/lib(stdc\+\+|gcc_s|m|mvec)\.so|/lib-dynload/")
package = Path(nd.__file__).parent
foreign = [
    p for p in mapped() - before if package not in Path(p).parents and not of_languages.search(p)
]
assert not foreign, foreign
assert (package / "_core/__init__.pyi").is_file()
