import ast
import io

import pytest

from tf1_mnist.compat import conversion, semantics


def run_cell(source, converter, namespace):
    converted = converter.convert_source(source, namespace)
    assert converted.rstrip().count("\n") == source.count("\n")
    tree = ast.fix_missing_locations(converter.visit(ast.parse(converted)))
    namespace[conversion.HELPERS] = semantics
    exec(compile(tree, "source", "exec"), namespace)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print 7 / 2, -7 / 2, 7.0 / 2, 7 / 2 * 2, 1L", "3 -4 3.5 6 1"),
        ("from __future__ import division\nprint 7 / 2", "3.5"),
        (
            "import numpy as np\nprint np.array([7, 9]) / 2, np.array([7.0]) / 2, np.int32(7) / 2",
            "[3 4] [3.5] 3",
        ),
        ("import numpy as np\na = b = np.array([7, 9])\na /= 2\nn = [7]\nn[0] /= 2\nprint b, n", "[3 4] [3]"),
        (
            "a = range(2)\na.append(5)\nprint a, map(abs, [-1]), zip([1], [2]), {1: 2}.keys()[0]",
            "[0, 1, 5] [1] [(1, 2)] 1",
        ),
        ("print round(2.5), round(-0.5), round(0.126, 2), reduce(max, [1, 2])", "3.0 -1.0 0.13 2"),
        ("if 1:\n\tn = 1\n        print n", "1"),
        (
            "try:\n  raise ValueError, 'a'\nexcept ValueError, error:\n  print error,\n  print 1 <> 2",
            "a True",
        ),
        ("for i in xrange(3 / 2): print(i)", "0"),
        ("def main():\n  print(len(xrange(7)) / 2)\nif __name__ != '' or '__main__':\n  main()", "3"),
        ("import math\nfrom math import floor\nprint 1 / math.ceil(1.5), 1 / floor(4.5)", "0.5 0.25"),
        ("import numpy as np\nprint round(np.float32(0.9162), 3)", "0.916"),
        ("import cPickle\nprint(len(cPickle.loads(b'U\\x02\\x90\\xff.')) / 3)", "0"),
        ("print input() + 1, raw_input()", "3 2"),
    ],
)
def test_python_2_semantics(capsys, monkeypatch, source, expected):
    monkeypatch.setattr("sys.stdin", io.StringIO("2\n2\n"))
    run_cell(source, conversion.Converter("a.py"), {})
    assert capsys.readouterr() == (f"{expected}\n", "note: a.py is Python 2, so it is converted in memory\n")


@pytest.mark.parametrize(
    "source",
    [
        "",
        "from six.moves import xrange\nxrange(3)",
        "xrange = range\nxrange(3)",
        "try:\n  input = raw_input\nexcept NameError:\n  pass",
        "try:\n  unicode\n  print('Python 2')\nexcept NameError:\n  pass",
        "try:\n  import cPickle\nexcept ImportError:\n  pass",
        "import sys\ntext = unicode if sys.version < '3' else str",
        "def unused():\n  return xrange(3)",
        "if True:\n  assert list(xrange(2)) == [0, 1]",
        "import numpy as np\nassert np.zeros(1, 'u1').tostring() == bytes(1)",
    ],
)
def test_source_that_may_run_as_python_3_is_not_converted(capsys, source):
    run_cell(f"{source}\nprint(7 / 2)", conversion.Converter("a.py"), {})
    assert capsys.readouterr() == ("3.5\n", "")


def test_earlier_cells_count(capsys):
    converter, namespace = conversion.Converter("a.py"), {}
    run_cell("from __future__ import print_function\nxrange = range", converter, namespace)
    run_cell("print(len(xrange(7)) / 2)", converter, namespace)
    run_cell("print(7L / 2, 1)", converter, namespace)
    assert capsys.readouterr().out == "3.5\n3 1\n"


def test_invalid_source_is_left_to_python_3():
    assert conversion.Converter("a.py").convert_source("def f(:") == "def f(:"
