"""A rebuilt value lies in memory as the original did, and shares what the original shared."""

from stages import ran_again, resumed
from twice import Case, check

LAYOUTS = """
import io
import numpy as np, pandas as pd, polars as pl, pyarrow as pa

def numbers(): return np.random.default_rng(0).random((300, 3)) * 1e8

def csv(): return pd.read_csv(io.StringIO("a,b\\n1.0,2.0\\n3.0,5.0"))
def one_block(): return pd.DataFrame(numbers())
def by_rows(): return pd.DataFrame(numbers(), copy=False)
def sliced(): return pd.DataFrame(numbers()).iloc[::-2, 1:]
def interleaved(): return pd.DataFrame({"a": [1.0], "n": [1], "b": [2.0]}).assign(c=3.0)
def objects(): return pd.DataFrame(np.array([[1, "a"], [2, "b"], [3, "c"]], object), dtype=object, copy=False)[::2]
def times():
    days = pd.date_range("2020", periods=2)
    return pd.DataFrame({"a": days, "b": days, "c": days.tz_localize("UTC"), "d": days.to_period()}).copy()
def column(): return pd.DataFrame(numbers(), copy=False)[1]
def chunked():
    return pd.concat([pd.Series(part, dtype="double[pyarrow]") for part in numbers().T]).to_frame()
for make in (csv, one_block, by_rows, sliced, interleaved, objects, times, column, chunked):
    table = make()
    cells = table.values
    print(cells.flags.writeable, cells.strides, table, table.dtypes)
    if make is not times:
        print(np.asarray(table.sum()).tolist(), [it.mgr_locs for it in table._mgr.blocks])
print(pa.array(table[0]).num_chunks)

def strided():
    grid = numbers()
    cube = np.arange(24.0).reshape(2, 3, 4).transpose(1, 0, 2)
    return grid[::-2, 1], cube, np.broadcast_to(np.arange(3), (2, 3)), np.array([1, "a", 2], object)[::2]
for array in strided():
    print(array.strides, array.flags.writeable, array.ravel("K")[:4], np.shares_memory(array, array.ravel()))

def views():
    grid = np.zeros((3, 2))
    return grid[1:], grid.T, grid[::-1, 0], grid.view("u1")
lower, *others = views()
lower[0] = 1
print(*others)

def with_its_source(grid): return grid[1:], grid
grid = np.zeros(3)
with_its_source(grid)[0][0] = 1
print(grid)

def frame_and_its_cells():
    frame = pd.DataFrame([[1.0, 2.0]])
    return frame, frame.to_numpy()
frame, cells = frame_and_its_cells()
frame.iloc[0, 0] = 5
print(cells)

def over_bytes():
    data = bytearray(2)
    return data, np.frombuffer(data, "u1")
data, cells = over_bytes()
data[0] = 1
print(cells)

def polars():
    parts = [pl.DataFrame({"a": part, "b": "x"}) for part in numbers().T]
    return pl.concat(parts, rechunk=False), parts[0].sort("a", descending=True)
for table in polars():
    print(table.n_chunks("all"), table.flags, table["a"].sum())

def doubled(frame): return frame * 2
def kept(frame): return frame[frame.a > 0]
def twins():
    frame = pd.DataFrame({"a": [1]})
    return frame, frame * 2, frame.attrs
frame = pd.DataFrame({"a": [1]})
result = doubled(frame)
result.index.name, result.columns.name = "id", "field"
print(frame)
frame = pd.DataFrame({"a": [1, 0], "kind": pd.Categorical([1, 2]), "tags": [[], []]})
result = kept(frame)
result.kind.cat.categories.name = "kinds"
result.tags[0].append(1)
print(frame, frame.kind.cat.categories)
left, right, attrs = twins()
left.index.name, attrs["unit"] = "id", "kg"
print(right, left.attrs)
"""


def test_layout_and_shared_parts_are_restored_or_the_step_runs_again(project):
    refused = ran_again(resumed(project, LAYOUTS))
    assert refused.keys() == {"frame_and_its_cells", "over_bytes"}
    assert all("share memory" in why for why in refused.values())


def test_the_layout_of_an_input_is_part_of_it(tmp_path):
    script = """
        import numpy as np, pandas as pd
        def stage(frame): return frame.values.flags.writeable
        frame = pd.DataFrame({"a": [1.0]}).assign(b=2.0)
        print(stage(frame‹|.copy()›))"""
    check(Case("argument", script), tmp_path)


def test_the_strides_of_an_input_are_part_of_it(tmp_path):
    script = """
        import numpy as np
        def stage(row): return np.shares_memory(row, row.ravel())
        print(stage(np.zeros(‹2)|4)[::2]›))"""
    check(Case("argument", script), tmp_path)


def test_how_far_apart_two_views_start_is_part_of_the_inputs(tmp_path):
    script = """
        import numpy as np
        def stage(left, right): return np.shares_memory(left, right)
        grid = np.zeros(4)
        print(stage(grid[:2], grid[‹1:3|2:4›]))"""
    check(Case("one object", script), tmp_path)
