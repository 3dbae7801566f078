import numpy as np
import pytest

from trigforge import RefusedError, arrays
from trigforge.arrays import read_arrays

TABLE = [[1.5, -2, 3], [4, 5e-3, -6]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3\n4,5e-3,-6",
        "\ufeffa,b,c\r\n1.5,-2,3\r\n4,0.005,-6\r\n\r\n",
        "Run 7, calibrated\n;;\nx0;x1;x2\n1.5;-2;3\n;;\n4;0.005;-6;\n",
        '# saved by numpy\n"1.5", "-2", "3"\n4, 0.005, -6\n# end; of run\n',
        "1.5\t-2\t3\n4\t0.005\t-6\n",
        "  1.5  -2  3\n  4  0.005  -6 \n",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "x.CSV").write_text(text)
    assert read_arrays(tmp_path / "x.CSV", "x")["x"].tolist() == TABLE


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"1,5;-2;3\n", "line 1: .*'1,5'.*point for decimals"),
        (b"1,2,3\n4,5\n", "line 2: 2 values"),
        (b"1,,3\n", "line 1"),
        (b"1,2,oops\n4,5,6\n", "line 1: .*oops"),
        (b"0,1,2\n4,5,6\n", "column names or data"),
        (b"Run seven\n1;2;3\n0.4;5;6\n", "column names or data"),
        (b",a,b\n0,4,5\n1,6,7\n2,8,9\n", "row numbers or data"),
        (b"a,b\n#DIV/0!,2\n3,4\n", "line 2: .*#DIV/0!"),
        (b"a\n#N/A\n3\n", "line 2: .*#N/A"),
        (b"E\n1,5\n2\n0,75\n", "decimal commas"),
        (b"a,b,c\n1.5,2,\n3,4,\n", "line 2: the column 'c' has no value"),
        (b"1.5,2\n3,4\nEnd\n", "line 3: 1 values"),
        (b"a,b\n", "no row of numbers"),
        ("1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_table_that_is_unclear_is_refused(content, words, tmp_path):
    (tmp_path / "x.csv").write_bytes(content)
    with pytest.raises(RefusedError, match=words):
        read_arrays(tmp_path / "x.csv", "x")


@pytest.mark.parametrize(("name", "save"), [("x.npy", np.save), ("x.npz", np.savez)])
def test_nothing_is_unpickled(name, save, tmp_path):
    save(tmp_path / name, np.array([{}], object))
    with pytest.raises(RefusedError, match="Cannot read"):
        read_arrays(tmp_path / name, "x")


def test_the_size_limit_counts_what_a_file_unpacks_to(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros(100_000))
    monkeypatch.setattr(arrays, "MAX_BYTES", 50_000)
    with pytest.raises(RefusedError, match="limit"):
        read_arrays(tmp_path / "x.npz", "x")
