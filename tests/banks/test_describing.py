"""The ways to describe a tile and an access."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpsight import UsageError
from warpsight.banks import Access, Tile, simulate
from warpsight.banks.expression import constant

SQUARE = "float tile[32][32]"


def degree(tile, access, **options):
    return simulate(tile, access, **options).accesses[0].degree


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3", 7),
        ("1 << 2 + 1", 8),
        ("6 & 2 == 2", 0),
        ("1 | 6 ^ 3 & 2", 5),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("-7 // 2", -4),
        ("10 - 3 - 2", 5),
        ("0x1Fu + 0b11 + 010", 42),
        ("0 ? 1 : 0 ? 2 : 3", 3),
        ("0 && 1 / 0", 0),
        ("2 && 4", 1),
        ("!5 + ~0", -1),
        ("max(1, min(N, 9))", 4),
    ],
)
def test_expressions_mean_what_they_do_in_c(text, value):
    assert constant(text, {"N": 4}) == value


@pytest.mark.parametrize(
    ("text", "size", "shape"),
    [
        ("__shared__ __align__(16) __nv_bfloat16 a[64][BK + 8];", 2, (64, 40)),
        ("unsigned char bins[256]", 1, (256,)),
        ("unsigned int s[8]", 4, (8,)),
        ("unsigned long long s[8]", 8, (8,)),
        ("long long int s[8]", 8, (8,)),
        ("float4[4][4]", 16, (4, 4)),
        ("half2 s[2][3][4]", 4, (2, 3, 4)),
        ("cutlass::half_t s[8]", 2, (8,)),
        ("__nv_fp8_e4m3 s[8]", 1, (8,)),
        ("torch.float32 s[8, 4]", 4, (8, 4)),
        ("Sw<3,4,3> o smem_ptr[16b](unset) o ((_8,_16),(_64,_1)):((_64,_512),(_1,_0))", 2, (128, 64)),
    ],
)
def test_tiles(text, size, shape):
    tile = Tile(text, defines={"BK": 32})
    assert (tile.element_bytes, tile.shape) == (size, shape)


@pytest.mark.parametrize(
    "text",
    [
        "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)",
        "S<3,3,3> o 0 o (8,64):(64,1)",
        "Swizzle<3,3,3> o (8, 64) : (64, 1)",
        "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)",
        "Sw<3,4,3>_smem_ptr[16b](0x7f2e00000400) o (_8,_64):(_64,_1)",
        "composition(Swizzle<3,3,3>{}, Layout<Shape<_8,Int<64>>, Stride<_64,_1>>{})",
    ],
)
def test_every_spelling_of_a_cute_layout(text):
    tile = Tile(text, "half")
    assert str(tile.layout) == "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)"
    assert degree(tile, "ldmatrix.x4 column") == 1


def test_a_nested_layout_follows_cute():
    tile = Tile("(8,(8,8)):(8,(1,64))", "half")
    assert [tile.offset(index) for index in ([1, 0], [0, 1], [2, 9], [8])] == [8, 1, 81, 1]


@pytest.mark.parametrize(
    "access",
    [
        "tile[tid.x][tid.y]",
        "tile[threadIdx.x][3]",
        "load: tile[lane, k] for k in range(0, 32, 8)",
        "tile(tid, 0)",
        "tid * 32",
        "(tid) * 32",
        "column",
        "32:32",
        "ld32 (32,4):(32,1)",
        lambda thread: (thread.x, thread.y),
        Access(lambda thread, k: thread * 32 + k, "store", loops={"k": range(4)}),
    ],
)
def test_every_way_to_say_a_column(access):
    assert degree(SQUARE, access) == 32


def test_a_swizzled_layout_as_the_access():
    assert degree(SQUARE, "Sw<5,0,5> o (32,32):(32,1)") == 1
    assert degree("half s[512]", "ldmatrix (8,64):(64,1)") == 8
    assert degree("half s[512]", "ldmatrix Sw<3,3,3> o (8,64):(64,1)") == 1


def test_values_that_lie_side_by_side_go_as_one_vector():
    (cost,) = simulate("half s[256]", "st128 (32,8):(8,1)").accesses
    assert (cost.requests, cost.wavefronts) == (1, 4)


def test_rows_and_columns_of_a_column_major_layout():
    tile = Tile("(32,32):(1,32)", "float")
    assert (degree(tile, "column"), degree(tile, "row")) == (1, 32)


def test_guards_leave_lanes_out():
    assert degree(SQUARE, "tile[tid][0] if tid < N", defines={"N": 5}) == 5
    assert degree(SQUARE, lambda thread: (thread, 0) if thread.lane % 2 else None) == 16


@pytest.mark.parametrize(
    ("tile", "access", "block"),
    [
        ("float t[16][16]", "t[tid.x][tid.y]", (16, 16, 1)),
        (SQUARE, "tile[tid.y + k][tid.x] for k in range(0, 32, 8)", (32, 8, 1)),
        (SQUARE, "tile[tid][0]", (32, 1, 1)),
        (SQUARE, "row", None),
    ],
)
def test_the_block_is_what_fits(tile, access, block):
    assert simulate(tile, access).block == block


def test_a_warp_spans_the_rows_of_a_narrow_block():
    assert degree(SQUARE, "tile[tid.y][tid.x]", block=(8, 8)) == 4


@pytest.mark.parametrize(
    ("tile", "access", "message"),
    [
        (SQUARE, "tile[tid][32]", r"lane 0 of warp 0 accesses tile\[0\]\[32\], which is outside"),
        (SQUARE, "ld128 tile[0][tid]", "lane 1 .* needs a multiple of 16"),
        (SQUARE, "tile[0][0][0]", "takes 2 indices"),
        (SQUARE, "tile[row][tid]", "uses row, which has no value"),
        (SQUARE, "tile[tid / 0][0]", "divides by zero"),
        (SQUARE, "tile[tid][", "it ends"),
        (SQUARE, "tile[tid ** 2]", "found '\\*\\*'"),
        (SQUARE, "tile[1 << 99999999999]", "overflows"),
        (SQUARE, "tile[abs(tid)]", "only functions"),
        (SQUARE, "tile[1.5]", "expected"),
        (SQUARE, "(" * 500 + "0" + ")" * 500, "nested too deeply"),
        (SQUARE, "tile[0] for k in range(1000000000000000000)", "the most is"),
        (SQUARE, "tile[0] for k in range(0)", "is empty"),
        (SQUARE, "tile[0] if 0", "No thread"),
        (SQUARE, "laod tile[0]", "not an operation"),
        (SQUARE, lambda thread: thread / 2, "returns an integer"),
        ("float3 tile[32]", "row", "not an element type"),
        ("tile[32]", "row", "needs an element type"),
        ("float tile[0]", "row", "above zero"),
        ("float tile[N]", "row", "uses N"),
        ("float tile[100000][100000]", "row", "far larger"),
        ("float tile", "row", "Cannot read the tile"),
    ],
)
def test_mistakes_are_named(tile, access, message):
    with pytest.raises(UsageError, match=message):
        simulate(tile, access)


@pytest.mark.parametrize(
    "text", ["(8,64):(64)", "(8,64):(64,-1)", "Sw<3,3,1> o 8:1", "(8,64:(64,1)", "(?,8):(8,1)", "Sw<3,3,3>"]
)
def test_bad_layouts(text):
    with pytest.raises(UsageError, match="Cannot read the"):
        Tile(text, "half")


def test_a_swizzle_may_not_split_a_vector():
    with pytest.raises(UsageError, match="smaller than the 16 bytes"):
        simulate(Tile("Sw<3,0,3> o (8,64):(64,1)", "half"), "ld128 row")


PIECES = [
    *"()[],:?+-*/%^<>!0 ",
    "tid",
    "tid.y",
    "tile",
    "8",
    " for k in range(",
    " if ",
    "Sw<3,3,3> o ",
    "ld64 ",
    "²",
    "<<",
]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), st.booleans())
def test_any_text_gives_a_result_or_a_usage_error(text, as_tile):
    try:
        result = simulate(Tile(text, "float"), "0") if as_tile else simulate("float tile[8][8]", text)
    except UsageError as error:
        assert str(error).endswith(".")
    else:
        assert result.wavefronts >= result.ideal > 0
