"""Arrays on the host, of every library, type and layout."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dagmill


def test_matches_numpy_arithmetic(model, rows):
    first, first_bias, second, second_bias = model.checkpoint.values()
    want = np.maximum(rows @ first.T + first_bias, 0) @ second.T + second_bias
    got = model(rows)
    assert type(got) is np.ndarray and got.dtype == np.float32
    assert_allclose(got, want, atol=1e-5)
    assert_allclose(model.to(precision="float64")(rows), want, rtol=0, atol=1e-13)


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(
        array.shape
    )


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def record_field(array):
    records = np.zeros(len(array), [("row", array.dtype, array.shape[1:]), ("flag", np.uint8)])
    records["row"] = array
    return records["row"]


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


LAYOUTS = {
    "fortran": np.asfortranarray,
    "padded rows": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "every other column": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "backward rows": lambda x: x[::-1].copy()[::-1],
    "backward columns": lambda x: x[:, ::-1].copy()[:, ::-1],
    "unaligned": unaligned,
    "record field": record_field,
    "big-endian": lambda x: x.astype(">f4"),
}
FORMS = LAYOUTS | {
    "read-only": read_only,
    "float64": lambda x: x.astype(np.float64),
    "long double": lambda x: x.astype(np.longdouble),
    "objects": lambda x: x.astype(object),
    "list": np.ndarray.tolist,
    "memoryview": memoryview,
    "only DLPack": OnlyDLPack,
    "sparse": lambda x: pytest.importorskip("scipy.sparse").csr_array(x),
    "data frame": lambda x: pytest.importorskip("pandas").DataFrame(x),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_rows_gives_the_same_bits(model, rows, form):
    assert_array_equal(model(FORMS[form](rows)), model(rows), strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_converts_other_types(model, rows, dtype):
    x = (rows > 0).astype(dtype)
    assert_array_equal(model(x), model(x.astype(np.float32)), strict=True)


def test_leading_axes_are_kept(model, rows):
    y = model(rows)
    assert_array_equal(model(rows[2]), y[2], strict=True)
    assert_array_equal(model(rows[2].tolist()), y[2], strict=True)
    assert_array_equal(model(rows[:6].reshape(2, 3, 5)), y[:6].reshape(2, 3, 3), strict=True)
    assert_array_equal(model(np.broadcast_to(rows[0], (4, 5))), y[[0] * 4], strict=True)
    assert model(rows[:0]).shape == model(np.empty((0, 5))).shape == (0, 3)


def test_a_masked_value_is_nan(model, rows):
    masked = np.ma.array(rows)
    masked[1] = np.ma.masked
    assert np.isnan(model(masked)).any(axis=1).tolist() == [row == 1 for row in range(7)]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((7, 4), np.float32), r"shape \[7, 4\], but the model needs \[rows, 5\]"),
        (np.zeros(10, np.float32), r"shape \[10\]"),
        (3.0, r"shape \[\]"),
        (None, r"shape \[\]"),
        (np.zeros((7, 5), complex), "complex128"),
        ([["1"] * 5], "real numbers"),
        ([[1] * 5, [1]], "not an array"),
        ({"x": np.zeros((7, 5))}, "does not name its inputs"),
    ],
)
def test_refuses_what_is_not_rows(model, x, message):
    with pytest.raises(dagmill.InputError, match=message):
        model(x)


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"big-endian"}))
def test_out_in_any_layout(model, rows, layout):
    out = LAYOUTS[layout](np.zeros((7, 3), np.float32))
    assert model(rows, out=out) is out
    assert_array_equal(out, model(rows))


def test_out_leaves_its_neighbours_alone(model, rows):
    table = np.full((7, 5), 9, np.float32)
    model(rows, out=table[:, 1:4])
    assert_array_equal(table[:, 1:4], model(rows))
    assert (table[:, [0, 4]] == 9).all()


def test_out_may_overlap_the_inputs(random):
    square = dagmill.pruned_mlp([4, 4])
    table = random.uniform(-1, 1, (1001, 4)).astype(np.float32)
    want = square(table[:-1])
    assert_array_equal(square(table[:-1], out=table[1:]), want)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((6, 3), np.float32), r"float32 of shape \[7, 3\]"),
        (np.zeros((7, 3)), "out is float64"),
        (np.zeros((7, 3), ">f4"), "out is >f4"),
        (read_only(np.zeros((7, 3), np.float32)), "writable"),
        ([[0.0] * 3] * 7, "writable"),
    ],
)
def test_refuses_an_unfit_out(model, rows, out, message):
    with pytest.raises(dagmill.InputError, match=message):
        model(rows, out=out)
    assert not np.any(out)


def test_does_not_copy_what_it_can_read_in_place(model):
    import tracemalloc

    padded = np.zeros((100_000, 8), np.float32)[:, :5]
    out = np.zeros((100_000, 4), np.float32)[:, :3]
    tracemalloc.start()
    model(padded, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50_000


def test_lets_go_of_its_arguments(model, rows):
    padded, out = np.hstack([rows, rows])[:, :5], np.zeros((7, 3), np.float32)
    before = [sys.getrefcount(array) for array in (rows, padded, out)]
    model(rows, out=out), model(padded, out=out), model.loss(padded, out)
    assert [sys.getrefcount(array) for array in (rows, padded, out)] == before


class TestTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    def test_answers_in_kind(self, torch, model, rows):
        x = torch.from_numpy(rows)
        forms = [
            x,
            x.double(),
            x.T.contiguous().T,
            torch.cat([x, x], 1)[:, 5:],
            x.clone().requires_grad_(),
            torch.nn.Parameter(x),
            x.to_sparse(),
            x.neg()._neg_view(),
        ]
        for form in forms:
            y = model(form)
            assert type(y) is torch.Tensor and y.dtype == torch.float32
            assert_array_equal(y.numpy(), model(rows))
        assert_array_equal(model(x.bfloat16()), model(x.bfloat16().float()))
        assert model(x[:0]).shape == (0, 3)

    def test_other_arguments_follow_the_rows(self, torch, model, rows):
        thetas = np.stack([model.theta, -model.theta])
        want = model(rows, checkpoints=thetas)
        assert_array_equal(model(torch.from_numpy(rows), checkpoints=read_only(thetas)), want)
        assert_array_equal(model(rows, checkpoints=torch.from_numpy(thetas)), want, strict=True)
        losses = model.loss(torch.from_numpy(rows), want[0], checkpoints=thetas)
        assert type(losses) is torch.Tensor and losses[0] == 0 and losses[1] > 0

    def test_out(self, torch, model, rows):
        for out in [torch.zeros(7, 3), torch.zeros(3, 7).T]:
            assert model(rows, out=out) is out
            assert_array_equal(out, model(rows))
        with torch.inference_mode():
            assert_array_equal(model(rows, out=torch.zeros(7, 3)), model(rows))
        with pytest.raises(dagmill.InputError, match="gradient"):
            model(rows, out=torch.zeros(7, 3, requires_grad=True))

    def test_autograd_notices_an_overwritten_out(self, torch, model, rows):
        out = torch.zeros(7, 3)
        product = (out * torch.ones(3, requires_grad=True)).sum()
        model(rows, out=out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()

    @pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
    def test_is_traced_only_as_a_module(self, torch, model, rows):
        from torch.fx.experimental.proxy_tensor import make_fx

        from dagmill.torch import Module

        x = torch.from_numpy(rows)
        for call in [lambda x: model(x), lambda x: dagmill.Population([model])(x)]:
            with pytest.raises(dagmill.InputError, match=r"dagmill\.torch\.Module"):
                torch.jit.trace(call, x)
            with pytest.raises(dagmill.InputError, match="make_fx"):
                make_fx(call)(x)
        assert_array_equal(torch.jit.trace(Module(model), x)(-x).detach(), model(-rows))

    def test_refuses_other_devices_and_complex_numbers(self, torch, model):
        with pytest.raises(dagmill.InputError, match="on meta"):
            model(torch.zeros(7, 5, device="meta"))
        with pytest.raises(dagmill.InputError, match="complex"):
            model(torch.zeros(7, 5, dtype=torch.complex64))


class TestJax:
    @pytest.fixture
    def jax(self):
        return pytest.importorskip("jax")

    def test_answers_in_kind(self, jax, model, rows):
        x = jax.device_put(rows, jax.devices("cpu")[0])
        results = [model(x), model(-x), model(x[0]), model(x.astype("bfloat16")), model(x[:0])]
        assert all(isinstance(y, jax.Array) and y.devices() == x.devices() for y in results)
        assert_array_equal(results[0], model(rows))
        assert_array_equal(results[1] * 1, model(-rows))
        assert_array_equal(results[2], model(rows[0]))
        assert not jax.numpy.zeros((7, 3)).any()

    def test_float64_needs_x64(self, jax, model, rows):
        precise = model.to(precision="float64")
        assert_array_equal(precise(jax.numpy.array(rows)), precise(rows).astype("f"), strict=True)
        with jax.enable_x64(True):
            assert_array_equal(precise(jax.numpy.array(rows)), precise(rows), strict=True)

    def test_is_traced_only_through_a_callback(self, jax, model, rows):
        with pytest.raises(dagmill.InputError, match="pure_callback"):
            jax.jit(model)(rows)
        result = jax.ShapeDtypeStruct((7, 3), np.float32)
        assert_array_equal(
            jax.jit(lambda x: jax.pure_callback(model, result, x))(rows), model(rows)
        )

    def test_refuses_out(self, jax, model, rows):
        with pytest.raises(dagmill.InputError, match="cannot change"):
            model(rows, out=jax.numpy.zeros((7, 3)))


def test_managed_memory_of_older_cupy_keeps_its_device(monkeypatch):
    """A mock of CuPy, whose array on GPU 1 says through DLPack that it is managed, on GPU 0."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    class Managed:
        device = SimpleNamespace(id=1)

        def __init__(self, shape, dtype):
            self.shape, self.ndim, self.dtype = shape, len(shape), np.dtype(dtype)

        def __dlpack__(self, stream):
            capsule = np.zeros(self.shape, self.dtype).__dlpack__()
            device = pointer_of(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
            (ctypes.c_int32 * 2).from_address(device)[:] = 13, 0  # kDLCUDAManaged
            return capsule

    cuda = SimpleNamespace(
        Device=contextlib.nullcontext, get_current_stream=lambda: SimpleNamespace(ptr=0)
    )
    cupy = SimpleNamespace(ndarray=Managed, cuda=cuda, empty=Managed, asarray=lambda x, dtype: x)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(dagmill.InputError, match="cuda:1"):
        dagmill.pruned_mlp([5, 3]).to("cpu")(Managed((7, 5), "float32"))


class TestNames:
    @pytest.fixture
    def two_by_two(self):
        net = dagmill.TensorBuilder()
        image, scale = net.add_input("image", [2, 3]), net.add_input("scale", [])
        net.add_output("scaled", net.multiply(image, scale))
        net.add_output("sums", net.reduce(image, "sum").reshape(2))
        return dagmill.Model(net.build())

    def test_tensors_by_name(self, two_by_two, random):
        image, scale = random.integers(9, size=(4, 2, 3)), np.arange(4)
        y = two_by_two({"scale": scale, "image": image})
        assert list(y) == ["scaled", "sums"]
        assert_array_equal(y["scaled"], image * scale[:, None, None])
        assert_array_equal(y["sums"], image.sum(axis=2))
        flat = two_by_two(np.column_stack([image.reshape(4, 6), scale]))
        assert_array_equal(two_by_two.split_outputs(flat)["sums"], y["sums"])
        assert two_by_two({"image": image[0], "scale": 2})["scaled"].shape == (2, 3)

    def test_names_and_shapes_must_fit(self, two_by_two):
        with pytest.raises(dagmill.InputError, match=r"the model's are \['image', 'scale'\]"):
            two_by_two({"image": np.zeros((4, 2, 3))})
        with pytest.raises(dagmill.InputError, match=r"'image' has shape \[4, 3, 2\]"):
            two_by_two({"image": np.zeros((4, 3, 2)), "scale": np.zeros(4)})
        with pytest.raises(dagmill.InputError, match=r"'scale' has shape \[5\], but must be \[4\]"):
            two_by_two({"image": np.zeros((4, 2, 3)), "scale": np.zeros(5)})

    def test_images_keep_their_shape_but_not_another(self, random):
        net = dagmill.TensorBuilder()
        net.add_output("y", net.global_average_pool(net.add_input("image", [3, 2, 2])))
        pool, images = dagmill.Model(net.build()), random.integers(9, size=(4, 3, 2, 2))
        assert_array_equal(pool(images), images.mean(axis=(2, 3)))
        with pytest.raises(dagmill.InputError, match=r"\[rows, 12\] or \[rows, 3, 2, 2\]"):
            pool(images.transpose(0, 2, 3, 1))
