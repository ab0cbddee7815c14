import html.parser

import numpy as np

import tilewright
import tilewright.language as T
from tests.driver import programs


def test_each_chip_is_explained_line_by_line_with_no_gpu():
    kernel = tilewright.compile(programs.product(), target="sim")
    for target, chip, instruction in [(None, "sm_90a", "wgmma"), ("cuda -arch=sm_80", "sm_80", "mma.sync")]:
        explanation = kernel.explain(target)
        (report,) = explanation.kernels
        assert explanation.chip == chip and instruction in explanation.source
        assert any(instruction in remark.text for remark in report.remarks if remark.line.text == "T.gemm(a, b, c)")
        assert 64 < report.registers <= 255 and report.spill_bytes == 0 and report.warnings == []
        assert f"{report.registers} registers, no spills" in str(explanation)


def test_spills_are_reported():
    @T.prim_func
    def crowded(X: T.Tensor((1024, 96), "float32")):
        with T.Kernel(1, threads=1024):  # which leaves each thread 64 registers
            held = T.alloc_local((96,), "float32")
            t = T.get_thread_binding()
            for i in T.unroll(96):
                held[i] = X[t, i]
            T.sync_threads()
            for i in T.unroll(96):
                X[1023 - t, i] = held[i]

    (report,) = tilewright.compile(crowded, target="sim").explain().kernels
    assert report.registers <= 64 and report.spill_bytes > 0 and report.stack_bytes > 0


def test_pictures_place_each_element_once():
    (report,) = tilewright.compile(programs.product(), target="sim").explain().kernels
    rows, columns, cells = next(fragment for fragment in report.fragments if fragment.name == "c").draw()
    assert (rows, columns) == (128, 128) and len(set(cells)) == 128 * 128
    first = cells[0][0]
    assert [cell[0] - first for cell in cells[:8]] == [0, 0, 1, 1, 2, 2, 3, 3]  # as the PTX manual draws an accumulator
    _, _, cells = next(tile for tile in report.shared if tile.name == "a").draw()
    assert len({bank // 4 for bank, _, _ in cells[: 8 * 64 : 64]}) == 8  # swizzled, so a column is free of conflicts


def test_a_simulated_run_adds_wasteful_accesses():
    @T.prim_func
    def column(X: T.Tensor((32, 32), "float32"), Y: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            Y[t] = X[t, 0]

    kernel = tilewright.compile(column, out_idx=-1, target="sim")
    assert "uncoalesced" not in str(kernel.explain())
    kernel(np.zeros((32, 32), "float32"))
    (remark,) = (remark for remark in kernel.explain().remarks if remark.kind == "uncoalesced")
    assert remark.line.text == "Y[t] = X[t, 0]"
    assert remark.text == "loads from X took 32 32-byte sectors, 8.0 times the least possible"


def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path):
    @T.prim_func
    def copy(X: T.Tensor((64,), "float32"), Y: T.Tensor((64,), "float32")):
        with T.Kernel(1, threads=32):
            größe = T.alloc_fragment((64,), "float32")
            T.copy(X, größe)  # <img src="x"> $name </script>
            T.copy(größe, Y)

    class Page(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            texts.append(data)

    tags, texts = [], []
    tilewright.compile(copy, target="sim").explain().save(tmp_path / "copy.html")
    Page().feed((tmp_path / "copy.html").read_text(encoding="utf-8"))
    assert not any({"src", "href"} & set(attributes) for _, attributes in tags)
    assert any(text.endswith('T.copy(X, größe)  # <img src="x"> $name </script>') for text in texts)
    assert [tag for tag, _ in tags].count("canvas") == 1
    lines = [attributes["data-line"] for _, attributes in tags if "data-line" in attributes]
    assert lines.count(f"{__file__}:{_line_of('T.copy(größe, Y)')}") > 1  # in the program and in its code


def test_the_ir_can_be_dumped_after_each_pass(target, monkeypatch, capfd):
    @T.prim_func
    def twice(X: T.Tensor((64,), "float32"), Y: T.Tensor((64,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(64):
                Y[i] = 2 * X[i]

    monkeypatch.setenv("TILEWRIGHT_DUMP_IR", "1")
    tilewright.compile(twice, out_idx=-1, target=target)(np.ones(64, "float32"))
    monkeypatch.delenv("TILEWRIGHT_DUMP_IR")
    first, *_, last = capfd.readouterr().err.split("# twice_kernel")[1:]
    assert "parallel(64)" in first and "parallel(64)" not in last and "Y[" in last


def _line_of(text):
    with open(__file__, encoding="utf-8") as file:
        return next(number for number, line in enumerate(file, 1) if line.strip() == text)


def test_it_says_why_accesses_are_narrow_and_why_there_is_no_producer():
    @T.prim_func
    def odd(A: T.Tensor((64, 129), "float16"), C: T.Tensor((64, 64), "float32")):
        with T.Kernel(1):
            a, c = T.alloc_shared((64, 32), "float16"), T.alloc_fragment((64, 64), "float32")
            T.clear(c)
            for step in T.Pipelined(4, num_stages=2):
                T.copy(A[0, step * 32], a)
                T.gemm(a, a, c, transpose_B=True)
            for i, j in T.Parallel(64, 64):
                C[i, j] = c[i, j] + A[i, j]

    missed = [remark for remark in tilewright.compile(odd, target="sim").explain().remarks if remark.kind == "missed"]
    reasons = {remark.line.text.split("(")[0]: remark.text for remark in missed}
    assert reasons["for step in T.Pipelined"].startswith("no producer with TMA loads: too few of the loads")
    assert reasons["for i, j in T.Parallel"] == "A: one element at a time, as its rows may start at odd elements"
