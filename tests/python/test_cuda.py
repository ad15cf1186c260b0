"""Arrays on a GPU. Without one, or without a library, these tests skip; with DAGMILL_REQUIRE_CUDA=1
they fail instead. Results are compared bit for bit with those of host rows on the same GPU."""

import contextlib
import importlib
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dagmill

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def lacks(what):
    if os.environ.get("DAGMILL_REQUIRE_CUDA") == "1":
        pytest.fail(f"there is no {what}")
    pytest.skip(f"there is no {what}")


@pytest.fixture(autouse=True, scope="module")
def gpu():
    if not dagmill.cuda_devices():
        lacks("GPU")


def require(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        lacks(name)


class Torch:
    def __init__(self):
        self.module = require("torch")
        if not self.module.cuda.is_available():
            lacks("PyTorch with CUDA")

    def upload(self, array):
        return self.module.from_numpy(array).cuda()

    def download(self, array):
        assert isinstance(array, self.module.Tensor) and array.is_cuda
        return array.cpu().numpy()

    @contextlib.contextmanager
    def side_stream(self):
        self.module.cuda.synchronize()
        with self.module.cuda.stream(stream := self.module.cuda.Stream()):
            yield stream.query


class CuPy:
    def __init__(self):
        self.module = require("cupy")

    def upload(self, array):
        return self.module.asarray(array)

    def download(self, array):
        assert isinstance(array, self.module.ndarray)
        return array.get()

    @contextlib.contextmanager
    def side_stream(self):
        self.module.cuda.Device().synchronize()
        with self.module.cuda.Stream(non_blocking=True) as stream:
            yield lambda: stream.done


class Jax:
    def __init__(self):
        self.module = require("jax")
        if self.module.default_backend() != "gpu":
            lacks("JAX with CUDA")

    def upload(self, array):
        return self.module.numpy.asarray(array)

    def download(self, array):
        assert isinstance(array, self.module.Array)
        assert [device.platform for device in array.devices()] == ["gpu"]
        return np.asarray(array)


@pytest.fixture(params=[Torch, CuPy, Jax])
def library(request):
    return request.param()


@pytest.fixture(params=[Torch, CuPy])
def mutable_library(request):
    return request.param()


@pytest.fixture
def x(random):
    return random.uniform(-1, 1, (1000, 5)).astype(np.float32)


@pytest.fixture(scope="module")
def slow():
    """A model and rows that keep a GPU busy for milliseconds, and their outputs."""
    model = dagmill.pruned_mlp([16, 1024, 1024, 1024, 16]).to("cuda")
    x = np.random.default_rng(0).uniform(-1, 1, (100_000, 16)).astype(np.float32)
    return model, x, model(x)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
def test_host_rows_match_the_reference(random, precision, tolerance):
    model = dagmill.random_dag().to("cuda", precision=precision)
    x = random.uniform(-1, 1, (300, model.input_count)).astype(np.float32)
    assert model.inspect()["kernel"].startswith("cuda")
    want = model.to("reference", precision="float64")(x)
    assert_allclose(model(x), want, rtol=tolerance, atol=tolerance)


def test_answers_in_kind(library, model, x):
    want, rows = model.to("cuda")(x), library.upload(x)
    assert_array_equal(library.download(model(rows)), want, strict=True)
    assert_array_equal(library.download(model(rows[3])), want[3], strict=True)
    assert_array_equal(library.download(model(rows[1::2])), want[1::2])
    assert_array_equal(library.download(model(library.upload(x.T.copy()).T)), want)
    assert_array_equal(library.download(model(library.upload(x.astype(np.float64)))), want)
    assert_array_equal(library.download(model(rows > 0)), model.to("cuda")(x > 0))
    assert library.download(model(rows[:0])).shape == (0, 3)


def test_float64(library, model, x):
    precise = model.to("cuda", precision="float64")
    want = precise(x).astype(np.float32 if isinstance(library, Jax) else np.float64)
    assert_array_equal(library.download(precise(library.upload(x))), want, strict=True)


def test_checkpoints_populations_masks_and_losses(library, model, x):
    thetas = np.outer([1, -1, 0.5], model.theta).astype(np.float32)
    want, rows = model.to("cuda")(x, checkpoints=thetas), library.upload(x)
    assert_array_equal(library.download(model(rows, checkpoints=library.upload(thetas))), want)
    assert_array_equal(library.download(model(rows, checkpoints=thetas)), want)

    members = [dagmill.pruned_mlp([5, *[9] * depth, 3]).to("cuda") for depth in range(3)]
    population, want = dagmill.Population(members), np.stack([member(x) for member in members])
    assert_array_equal(library.download(population(rows)), want)
    active = library.upload(np.array([True, False, True]))
    masked = library.download(population(library.upload(np.stack([x] * 3)), active=active))
    assert_array_equal(masked, [want[0], want[1] * np.nan, want[2]])

    labels = want[0].argmax(axis=1)
    accuracy = library.download(population.loss(rows, library.upload(labels), "accuracy"))
    assert_allclose(accuracy, (want.argmax(axis=2) == labels).mean(axis=1), 1e-6)
    assert members[0].loss(rows, want[0]) == 0


def test_tensors_by_name(library, x):
    net = dagmill.TensorBuilder()
    net.add_output("sum", net.add(net.add_input("a", 5), net.add_input("b", 5)))
    y = dagmill.Model(net.build())({"a": library.upload(x), "b": 2 * x})
    assert_array_equal(library.download(y["sum"]), x + 2 * x)


def test_a_model_on_the_cpu_refuses_device_rows(library, model, x):
    with pytest.raises(dagmill.InputError, match="the rows are on cuda:0"):
        model.to("cpu")(library.upload(x))


def test_out(mutable_library, model, x):
    want, rows = model.to("cuda")(x), mutable_library.upload(x)
    table = mutable_library.upload(np.zeros((1000, 5), np.float32))
    for out in [table[:, 1:4], mutable_library.upload(np.zeros((3, 1000), np.float32)).T]:
        assert model(rows, out=out) is out
        assert_array_equal(mutable_library.download(out), want)
    assert not mutable_library.download(table)[:, [0, 4]].any()
    assert_array_equal(mutable_library.download(model(rows, out=rows[:, 2:])), want)


def test_work_is_queued_on_the_current_stream(mutable_library, slow):
    model, x, want = slow
    rows = mutable_library.upload(x)
    with mutable_library.side_stream() as is_idle:
        for _ in range(2):  # The first time, loading kernels and allocating may wait for the GPU.
            y = model(rows)
            for _ in range(3):
                y = model(y * 0 + rows)  # Each step needs the last, and reuses its memory.
            was_queued = not is_idle()
            assert_array_equal(mutable_library.download(y * 1), want)
    assert was_queued


def test_copies_and_models_outlive_their_queued_work(mutable_library, slow):
    model, x, want = slow
    wide, rows = mutable_library.upload(x.astype(np.float64)), mutable_library.upload(x)
    with mutable_library.side_stream():
        y = model(wide)
        zeros = rows * 0  # Takes the memory of the converted copy.
        z = model.to("cuda")(rows)
        assert_array_equal(mutable_library.download(y + zeros), want)
        assert_array_equal(mutable_library.download(z), want)


@pytest.mark.parametrize("kernel", ["automatic", "cached_tile", "wave", "generated"])
def test_a_graph_that_pytorch_captures_keeps_its_model_and_mask(model, x, kernel):
    torch = Torch().module
    on_gpu = model.to("cuda", tuning=dagmill.Tuning(cuda_kernel=kernel, racing="eager"))
    population = dagmill.Population([model, model], device="cuda")
    want, rows = on_gpu(x[::-1]), torch.from_numpy(x).cuda()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y, ys = on_gpu(rows), population(rows, active=[False, True])
        on_gpu.set_checkpoint(2 * model.theta)
        del on_gpu, population
    model.to("cuda", precision="float64")(x)  # Takes any memory that was freed.
    rows.copy_(rows.flip(0))
    graph.replay()
    assert_array_equal(y.cpu(), want)
    assert_array_equal(ys.cpu(), [want * np.nan, want])


@pytest.mark.parametrize(("math", "error"), [("bf16x3", 1e-4), ("fp16", 1e-2)])
def test_math_lets_dense_layers_use_the_tensor_cores(random, math, error):
    exact = dagmill.generate("dense", device="cuda")
    model, x = exact.to(math=math), random.uniform(-1, 1, (100, 32)).astype(np.float32)
    assert f"{math} panels" in model.inspect()["kernel"]
    assert 0 < np.abs(model(x) - exact(x)).max() < error
    with pytest.warns(UserWarning, match="exactly"):
        model.set_checkpoint(np.where(np.arange(model.parameter_count) == 0, np.inf, model.theta))


def test_a_process_ends_while_code_is_being_generated(run_python):
    output = run_python("""
        import numpy as np, dagmill
        tuning = dagmill.Tuning(racing="eager", generate_code=True)
        model = dagmill.generate("dense", device="cuda", tuning=tuning)
        print(model(np.ones((9, 32), np.float32)).shape)
    """)
    assert output == "(9, 8)\n"


def test_jax_waits_and_is_waited_for(slow):
    jax, (model, x, want) = Jax(), slow
    matrix = jax.module.numpy.zeros((4096, 4096))
    for _ in range(2):
        late_rows = jax.upload(x) + (matrix @ matrix @ matrix)[0, 0]
        assert_array_equal(jax.download(model(late_rows) * 1), want)
    assert not jax.module.numpy.zeros(want.shape).any()


def test_libraries_mix_and_pinned_tensors_are_host_rows(model, x):
    torch, cupy = Torch(), CuPy()
    on_gpu, thetas = model.to("cuda"), np.stack([model.theta] * 2)
    y = model(torch.upload(x), checkpoints=cupy.upload(thetas))
    assert_array_equal(torch.download(y), on_gpu(x, checkpoints=thetas))
    assert_array_equal(on_gpu(torch.module.from_numpy(x).pin_memory()).numpy(), on_gpu(x))


def test_a_forked_child_runs_on_the_cpu(run_python):
    output = run_python("""
        import os, numpy as np, dagmill
        model, x = dagmill.generate("tiny"), np.ones((99, 8), np.float32)
        on_gpu, want = model.to("cuda"), model.to("cpu")(x)
        on_gpu(x)
        if os.fork() == 0:
            try:
                on_gpu(x)
            except dagmill.DeviceError as error:
                del on_gpu
                print("spawn" in str(error), (model(x) == want).all(), flush=True)
            os._exit(0)
        os.wait()
    """)
    assert output == "True True\n"


def test_gradients_and_training_stay_on_the_gpu(model, rows):
    torch = Torch().module
    from dagmill.torch import Module

    on_gpu, targets = model.to("cuda"), rows[:, :3].copy()
    x, dy = torch.from_numpy(rows).cuda(), torch.from_numpy(targets).cuda()
    for_theta, for_x = on_gpu.gradient(rows, targets, inputs=True)
    assert_allclose(for_theta, model.gradient(rows, targets), atol=1e-5)
    assert_array_equal(model.gradient(x, dy).cpu(), for_theta)

    module = Module(model).cuda()
    module(x.requires_grad_()).backward(dy)
    assert_array_equal(module.theta.grad.cpu(), for_theta)
    assert_array_equal(x.grad.cpu(), for_x)

    assert model.fit(x, dy, batch_size=3) == on_gpu.fit(rows, targets, batch_size=3)
    assert_array_equal(model.theta, on_gpu.theta)
