"""Threads, signals, forks and memory. What could hang or crash runs in a process of its own."""

import concurrent.futures
import multiprocessing
import os
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dagmill


def test_importing_and_loading_start_neither_cuda_nor_other_libraries(run_python):
    output = run_python("""
        import sys, dagmill
        dagmill.generate("tiny")([0] * 8)
        print("libcuda" in open("/proc/self/maps").read(), {"torch", "jax"} & {*sys.modules})
    """)
    assert output == "False set()\n"


def test_calls_import_nothing(run_python):
    """A fork during an import would leave that module's lock held in the child."""
    output = run_python("""
        import pickle, sys, dagmill
        before = set(sys.modules)
        model, x = pickle.loads(pickle.dumps(dagmill.generate("tiny"))), [[0] * 8]
        model.set_checkpoint(dict(model.checkpoint))
        model.loss(x, model(x, out=model(x)), checkpoints=[model.theta], active=[True])
        dagmill.Population([model])(x, active=[True])
        print(set(sys.modules) - before)
    """)
    assert output == "set()\n"


def test_threads_share_a_model_while_its_checkpoint_changes(model, random):
    x = random.uniform(-1, 1, (20_000, 5)).astype(np.float32)
    thetas = [model.theta, -model.theta]
    wanted = model(x, checkpoints=thetas)

    def work(turn):
        model.set_checkpoint(thetas[turn % 2])
        y = model(x)
        return any(np.array_equal(y, want) for want in wanted)

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(300)))


@pytest.mark.parametrize("padding", [0, 1], ids=["plain call", "general call"])
def test_other_threads_run_during_a_call(padding):
    model = dagmill.scattered_net(layers=8).to("cpu", threads=1)
    x = np.zeros((20_000, 1024 + padding), np.float32)[:, :1024]
    out = np.full((20_000, 1024), np.nan, np.float32)
    call = threading.Thread(target=model, args=(x,), kwargs={"out": out})
    call.start()
    saw_it_half_done = False
    while call.is_alive():
        saw_it_half_done |= not np.isnan(out[0, 0]) and np.isnan(out[-1, -1])
        time.sleep(0.001)
    assert saw_it_half_done


@pytest.mark.parametrize(
    "call",
    [
        "model(x)",
        "model.loss(x, x)",
        "model.to('reference')(x)",
        "model(x, checkpoints=[model.theta] * 2)",
        "dagmill.Population([model] * 2, device='cpu')(x)",
    ],
)
def test_ctrl_c_ends_a_call_and_the_model_still_works(run_python, call):
    output = run_python(f"""
        import signal, time, numpy as np, dagmill
        model = dagmill.irregular_net(inputs=1, outputs=1, edges=200_000).to("cpu")
        x = np.zeros((100_000_000, 1), np.float32)  # Many minutes of work.
        want = model(x[:99])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        start = time.monotonic()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.monotonic() - start < 5, (model(x[:99]) == want).all())
    """)
    assert output == "True True\n"


def test_exits_cleanly_while_daemon_threads_evaluate(run_python):
    output = run_python("""
        import threading, time, numpy as np, dagmill
        model, x = dagmill.generate("tiny"), np.zeros((5000, 8), np.float32)
        def work():
            while True:
                model(x)
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
        print("done")
    """)
    assert output == "done\n"


def test_a_child_works_whatever_other_threads_were_doing_at_the_fork(run_python):
    output = run_python("""
        import os, pickle, signal, threading, numpy as np, dagmill
        model = dagmill.irregular_net(inputs=8).to("cpu", threads=2)
        x, theta = np.ones((300, 8), np.float32), model.theta
        want, state = model(x), pickle.dumps(model)

        def repeat(work):
            while True:
                work()
        for work in [lambda: model(x), lambda: model(x[0]), lambda: model.set_checkpoint(theta),
                     lambda: model(x[0], checkpoints=[theta]), lambda: pickle.loads(state)(x[0])]:
            threading.Thread(target=repeat, args=(work,), daemon=True).start()

        for _ in range(25):
            if os.fork() == 0:
                signal.alarm(20)
                model.set_checkpoint(theta)
                results = model(x), model(x, checkpoints=[theta])[0], pickle.loads(state)(x)
                os._exit(0 if all((y == want).all() for y in results) else 1)
            assert os.wait()[1] == 0, "a child hung or gave another result"
        print("done")
    """)
    assert output == "done\n"


def test_spawned_workers_take_models_and_populations(model, rows):
    population = dagmill.Population([model, model])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_array_equal(pool.apply(model, [rows]), model(rows))
        assert_array_equal(pool.apply(population, [rows]), population(rows))
        with pytest.raises(dagmill.InputError, match="shape"):
            pool.apply(model, [rows.T])


MEASURE_GROWTH = """
import numpy as np, dagmill

def print_growth(step, count):
    def resident_bytes():
        return int(open("/proc/self/statm").read().split()[1]) * 4096
    for _ in range(count // 10):
        step()
    before = resident_bytes()
    for _ in range(count):
        step()
    print(resident_bytes() - before)
"""


def test_memory_is_flat_over_100_000_calls(run_python):
    source = """
model = dagmill.generate("tiny", device="cpu")
x, thetas = np.zeros((2, 8), np.float32), np.stack([model.theta] * 2)
wide, integers, out = x.astype(float), x.astype(int), model(x)

def step():
    model(wide), model(integers, out=out), model(x, checkpoints=thetas), model.loss(x, out)
    try:
        model.loss(x, x)
    except dagmill.InputError:
        pass
print_growth(step, 100_000)
"""
    assert int(run_python(MEASURE_GROWTH + source)) < 800_000  # Half of one 16-byte block a step.


def test_memory_is_flat_over_1000_generations(run_python, root):
    pytest.importorskip("neat")
    source = """
import sys, neat
config = neat.Config(neat.DefaultGenome, neat.DefaultReproduction, neat.DefaultSpeciesSet,
                     neat.DefaultStagnation, sys.argv[1])
config.pop_size = 10
genomes = neat.Population(config, seed=0).population
x, labels = np.zeros((70, 64)), np.zeros(70)

def step():
    for genome in genomes.values():
        genome.nodes[0].bias += 0.001
    dagmill.from_neat(genomes, config, device="cpu").loss(x, labels, "cross_entropy")
print_growth(step, 1000)
"""
    growth = run_python(MEASURE_GROWTH + source, root / "examples/evolve_digits.ini")
    assert int(growth) < 1_000_000  # One generation's networks take about 0.2 MB.


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=true", "OMP_PLACES=threads"])
def test_openmp_binding_takes_no_cores_away(run_python, variable):
    pytest.importorskip("torch")
    source = """
        import os, sys
        os.sched_setaffinity(0, map(int, sys.argv[1:]))
        import torch, dagmill
        torch.rand(1000, 1000).sum()
        model = dagmill.generate("tiny").to("cpu", threads=1)
        others = set(os.listdir("/proc/self/task"))
        model.to(threads=2)(torch.zeros(1 << 20, model.input_count))
        [worker] = set(os.listdir("/proc/self/task")) - others
        print(dagmill.available_threads(), len(os.sched_getaffinity(int(worker))))
    """
    environment = os.environ | dict([variable.split("=")])
    cores = sorted(os.sched_getaffinity(0))
    want = [str(dagmill.available_threads()), str(len(cores))]
    assert run_python(source, *cores, env=environment).split() == want
    assert run_python(source, cores[-1], env=environment).split() == ["1", "1"]
