"""The search for a layout. Each proposal's printed C and CuTe are put back through the simulator."""

import re

import pytest
from support import ROOT, report

from warpsight.banks import Access, Tile, simulate
from warpsight.banks.expression import constant

TRANSPOSE = (
    "float tile[32][32]",
    "store tile[tid.y + k][tid.x] for k in range(0, 32, 8)",
    "load tile[tid.x][tid.y + k] for k in range(0, 32, 8)",
)
FRAGMENTS = (
    "half tile[64][64]",
    "st128 tile[16 * k + tid / 8][tid % 8 * 8] for k in range(4)",
    "ldmatrix.x4 tile[16 * warp + lane % 16][16 * k + lane / 16 * 8] for k in range(4)",
)


def relocate(fix, row, column, columns):
    """Where the printed C puts an element."""
    names = {"r": row, "c": column, "i": row * columns + column}
    return tuple(constant(index, names) for index in re.findall(r"\[(.*?)\]", fix.after))


@pytest.mark.parametrize(
    ("case", "block", "summaries", "extra"),
    [
        (TRANSPOSE, (32, 8), ["Swizzle<5,0,5>", "Pad each row by 1 element"], [0, 128]),
        (FRAGMENTS, 128, ["Swizzle<3,3,3>", "Pad each row by 8 elements"], [0, 1024]),
    ],
)
def test_the_proposals_are_those_confirmed_on_the_gpu(case, block, summaries, extra):
    result = simulate(*case, block=block)
    assert [fix.summary for fix in result.fixes] == summaries
    assert [fix.extra_bytes for fix in result.fixes] == extra
    kernels = (ROOT / "examples" / "banks" / "fixes.cu").read_text()
    for fix in result.fixes:
        assert fix.wavefronts == result.ideal
        assert fix.declaration in kernels and fix.after in kernels


@pytest.mark.parametrize("columns", [16, 32, 48, 64, 96])
@pytest.mark.parametrize(
    ("dtype", "store", "load", "vector"),
    [
        ("float", "st32", "ld32", 1),
        ("double", "st64", "ld64", 1),
        ("half", "st128", "ldmatrix", 8),
        ("float", "st128", "ld128", 4),
    ],
)
def test_printed_fixes_hold(dtype, store, load, vector, columns):
    result = simulate(f"{dtype} t[32][{columns}]", f"{store} row", f"{load} column")
    assert not result.conflict_free and result.fixes
    for fix in result.fixes:
        tile = Tile(fix.declaration)
        assert tile.bytes == result.tile_bytes + fix.extra_bytes

        def place(row, column, fix=fix):
            return relocate(fix, row, column, columns)

        offsets = [tile.offset(place(*divmod(at, columns))) for at in range(32 * columns)]
        assert None not in offsets and len(set(offsets)) == len(offsets)
        assert all(offset == offsets[at - at % vector] + at % vector for at, offset in enumerate(offsets))
        turns = {"k": range(columns // vector)}
        again = simulate(
            tile,
            Access(lambda lane, k: place(*divmod((32 * k + lane) * vector, columns)), store, loops=turns),
            Access(lambda lane, k: place(lane, k * vector), load, loops=turns),
        )
        assert (again.conflict_free, again.wavefronts) == (fix.conflict_free, fix.wavefronts)
        for text in filter(None, (fix.layout, fix.cute)):
            cute = Tile(text, dtype)
            assert [cute.layout.swizzled(cute.offset(divmod(at, columns))) for at in range(32 * columns)] == offsets


@pytest.mark.parametrize(
    ("columns", "swizzle", "mode"), [(16, (1, 3, 3), 32), (32, (2, 3, 3), 64), (64, (3, 3, 3), 128)]
)
def test_it_finds_the_swizzles_of_tma(columns, swizzle, mode):
    fix = simulate(f"half a[64][{columns}]", "st128 row", "ldmatrix.x4 column").fix
    assert (fix.swizzles, fix.tma_bytes) == ((swizzle,), mode)


def test_a_wrong_swizzle_is_replaced():
    fix = simulate(Tile("Sw<2,3,3> o (64,64):(64,1)", "half"), "st128 row", "ldmatrix column").fix
    assert fix.layout == "Sw<3,3,3> o _0 o (_64,_64):(_64,_1)"


def test_a_harmful_swizzle_is_dropped():
    result = simulate(Tile("Sw<5,0,5> o (32,32):(32,1)", "float"), "t[tid][tid]")
    assert (result.accesses[0].degree, result.fix.kind) == (32, "plain")


def test_two_swizzles_where_one_will_not_do():
    result = simulate(
        "float s[4096]", "s[tid]", "s[tid * 4]", "s[tid % 4 * 1024 + tid / 4 * 4]", "s[tid % 8 * 128 + tid / 8]"
    )
    assert result.fix.conflict_free and len(result.fix.swizzles) == 2


def test_a_stack_of_tiles_keeps_its_shape():
    swizzle, padding = simulate("float t[2][32][32]", "store row", "column").fixes
    assert (swizzle.after, padding.declaration) == ("t[i][r][c ^ (r & 31)]", "__shared__ float t[2][32][33]")


def test_turns_on_one_address_are_not_the_layouts_fault():
    result = simulate("int bins[256]", "atomic bins[tid % 4 * 32]")
    assert (result.wavefronts, result.ideal, result.fix.wavefronts) == (32, 8, 8)
    assert simulate("int bins[256]", "atomic.count bins[0]").wavefronts == 1


def test_float_atomics_are_marked():
    assert "(unmodelled)" in str(simulate("float sums[32]", "atomic sums[tid]"))
    assert simulate("float sums[32]", "atomic.exch sums[tid]").accesses[0].modelled


def test_the_prediction_is_what_the_gpu_counted():
    """The kernels run 128 x 128 blocks, and 4096 blocks that load 32 times over."""
    counted = [launch["memory_l1_wavefronts_shared"] for launch in report(ROOT / "examples/banks/fixes.ncu-repz")]
    transpose = simulate(*TRANSPOSE, block=(32, 8))
    assert counted[:3] == [128 * 128 * one.wavefronts for one in (transpose, *transpose.fixes)]
    fragments = simulate(*FRAGMENTS[:2], *[FRAGMENTS[2]] * 32, block=128)
    assert counted[3:6] == [4096 * one.wavefronts for one in (fragments, *fragments.fixes)]


def test_no_conflict_needs_no_fix():
    result = simulate("float tile[32][33]", *TRANSPOSE[1:])
    assert result.conflict_free and result.fix is None


def test_it_says_when_no_layout_helps():
    result = simulate("float4 s[32]", "ld32 s[tid]")
    assert not result.conflict_free and result.fixes == ()
    assert "No padding or swizzle helps" in str(result)
