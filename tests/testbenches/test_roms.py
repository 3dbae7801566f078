import trigforge
from trigforge.testbenches import build
from trigforge.testbenches.cache import cache_root, scratch_cache
from trigforge.testbenches.roms import write_with_roms_apart


def test_a_model_reads_its_roms_from_any_working_folder(monkeypatch, elsewhere):
    monkeypatch.setattr(build, "SMALL_BYTES", 0)
    with scratch_cache():
        assert trigforge.simulate("mvau", engine="native").passed
        assert list(cache_root().glob("models/*/*.mem"))


def test_a_block_that_fills_two_memories_stays_and_lines_keep_their_numbers(tmp_path):
    block = "  initial begin\n    a[0] = 4'h3;\n    {}[17] = 4'hc;\n  end\n"
    write_with_roms_apart(tmp_path / "x.v", block.format("a") + block.format("b"))
    assert (tmp_path / "x.v").read_text().split("\n", 4)[4] == block.format("b")
    assert [table.read_text() for table in tmp_path.glob("*.mem")] == ["@0 3\n@11 c\n"]
