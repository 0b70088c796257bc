"""The check of the layers in `make lint` catches each kind of breach, and nothing else."""

import sys

import pytest

from harness import ROOT, run

SOUND = {
    "user/base/text.h": 'struct text { int a; }; /* struct text { */ char *s = "enum text {";',
    "user/elf/image.h": '#include "base/text.h"\n#include <stdio.h>\nstruct text;',
    "user/shm/segment.h": '#include "shim/format.h"',
    "user/sources/proc.h": "",
    "user/sources/proc.c": '#include "sources/proc.h"\n#include "elf/image.h"',
    "user/sources/heap/walk.h": "",
    "user/outputs/svg/plot.h": '#include "outputs/html/data.h"',
    "user/outputs/html/data.h": "",
    "shim/format.h": "",
    "shim/core/life.h": '#include "table/table.h"',
    "shim/table/table.h": '#include "format.h"',
}


def check(root, added, status):
    for name, text in {**SOUND, **added}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return run(sys.executable, ROOT / ".ci/check_layers.py", root, status=status).stdout


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, {}, status=0) == ""


@pytest.mark.parametrize("file, text, complaint", [
    ("user/base/new.c", '#include "elf/image.h"', "not in a lower layer"),
    ("user/base/new.c", '#include "../elf/image.h"', "not in a lower layer"),
    ("user/elf/new.c", '#include "shm/segment.h"', "not in a lower layer"),
    ("shim/new.c", '#include "user/base/text.h"', "not in a lower layer"),
    ("user/misc/new.c", "", "user/misc has no place"),
    ("user/sources/heap/new.c", '#include "sources/proc.h"', "another source"),
    ("user/sources/new.c", '#include "sources/heap/walk.h"', "another source"),
    ("user/outputs/html/new.c", '#include "outputs/svg/plot.h"', "include cycle user/outputs/"),
    ("shim/table/new.c", '#include "core/life.h"', "include cycle shim/"),
    ("shim/new.c", "enum text { A };", "'text' is defined more than once"),
    ("bpf/new.h", "struct __attribute__((packed)) text\n{ int a; };", "'text' is defined more"),
])
def test_a_breach_is_named(tmp_path, file, text, complaint):
    said = check(tmp_path, {file: text}, status=1)
    assert complaint in said
    assert file in said or "no place" in said
