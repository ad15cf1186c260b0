// The Google Benchmark suite:  dagmill_suite [--benchmark_...] [WORKLOAD | FILE]...

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <new>

#include "bench/native/gradient.hpp"
#include "bench/native/peak.hpp"
#include "bench/native/trial.hpp"
#include "dagmill/io.hpp"
#include "dagmill/rows.hpp"

namespace {
thread_local std::size_t allocations = 0;  // NOLINT(*-non-const-global-variables)
}  // namespace

// Replaced so that a benchmark can report the allocations of a call.
// NOLINTBEGIN(*-no-malloc, *-owning-memory)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}
// NOLINTEND(*-no-malloc, *-owning-memory)

namespace dagmill::bench {
namespace {

using benchmark::State;

// Keeps what was made last, since Google Benchmark enters each function several times.
template <typename T>
class Latest {
 public:
  template <typename Make>
  const T& get(const std::string& key, const Make& make) {
    if (!value_ || key != key_) {
      value_.reset();
      value_.emplace(make());
      key_ = key;
    }
    return *value_;
  }

 private:
  std::string key_;
  std::optional<T> value_;
};

// A way to run a workload.
struct Variant {
  std::string name;
  Options options;
  Memory memory{};
};

std::vector<Variant> variants() {
  std::vector<Variant> all = {
      {"reference", {.device = Device::reference(), .threads = 1}},
      {"cpu", {.device = Device::cpu()}},
      {"cpu_float64", {.device = Device::cpu(), .precision = Precision::float64}}};
  const std::vector<std::string> sets = instruction_sets();
  for (std::size_t i = 1; i + 1 < sets.size(); ++i) {
    all.push_back(
        {"cpu_" + sets[i], {.device = Device::cpu(), .tuning = {.instruction_set = sets[i]}}});
  }
  if (cuda_devices().empty()) return all;
  all.push_back({"cuda", {.device = Device::cuda()}, Memory::cuda()});
  // The rest try every way, and warm up in less time.
  const Tuning eager{.racing = Racing::eager, .generate_code = true};
  all.push_back({"cuda_eager", {.device = Device::cuda(), .tuning = eager}, Memory::cuda()});
  all.push_back({"cuda_host_rows", {.device = Device::cuda(), .tuning = eager}});
  all.push_back({"cuda_float64", {Device::cuda(), Precision::float64, 0, eager}, Memory::cuda()});
  all.push_back({"cuda_baked",
                 {.device = Device::cuda(), .tuning = {.cuda_kernel = CudaKernel::baked}},
                 Memory::cuda()});
  for (const Math math : {Math::bf16x3, Math::fp16}) {
    all.push_back({"cuda_" + std::string(to_string(math)),
                   {Device::cuda(), {}, 0, eager, math},
                   Memory::cuda()});
  }
  return all;
}

void report_rate(State& state, const char* name, double each_iteration) {
  state.counters[name] = {each_iteration, benchmark::Counter::kIsIterationInvariantRate};
}

class Suite {
 public:
  void add_peaks() {
    for (const std::string& set : instruction_sets()) {
      add("peak/" + set, [set](State& state) {
        double done = 0;
        while (state.KeepRunning()) done = multiply_add_at_peak(set, available_threads());
        report_rate(state, "edges", done);
      });
    }
  }

  void add_workload(const std::string& spec) {
    for (const Variant& variant : variants()) {
      const std::string name = spec + "/" + variant.name + "/";
      if (variant.name == "reference") {
        add(name + "1", [=, this](State& state) { evaluate(state, spec, variant, 1); });
        continue;
      }
      for (const std::size_t rows : {1, 64, 1024, 0}) {
        add(name + (rows > 0 ? std::to_string(rows) : "large"),
            [=, this](State& state) { evaluate(state, spec, variant, rows); });
      }
    }
    for (const Variant& variant : variants()) {
      if ((variant.name != "cpu" && variant.name != "cuda_eager") ||
          spec.starts_with("population") || spec.starts_with("checkpoints")) {
        continue;
      }
      add(spec + "/gradient_" + variant.name.substr(0, variant.name.find('_')),
          [=, this](State& state) {
            const Workload& workload = workload_for(spec);
            const GradientTrial& trial = gradient_.get(spec + variant.name, [&] {
              GradientTrial warm(workload, variant.options, variant.memory);
              for (Choice choice{.settled = false}; !choice.settled;)
                warm.run(warm.rows(), &choice);
              return warm;
            });
            while (state.KeepRunning()) trial.run(trial.rows());
            state.counters["rows"] = static_cast<double>(trial.rows());
            report_rate(state, "edges", workload.edges * static_cast<double>(trial.rows()));
          });
    }
    add(spec + "/compile", [=, this](State& state) {
      const Workload& workload = workload_for(spec);
      while (state.KeepRunning()) Trial(workload, {.device = Device::cpu()});
      report_rate(state, "edges", workload.edges);
    });
    add(spec + "/set_checkpoint", [=, this](State& state) { set_checkpoint(state, spec); });
  }

  // With `<path>.safetensors` as its checkpoint, if there is one.
  void add_model_file(const std::string& path) {
    add(path + "/load", [path](State& state) {
      LoadOptions options;
      if (std::filesystem::exists(path + ".safetensors")) {
        options.checkpoint = path + ".safetensors";
      }
      while (state.KeepRunning()) {
        if (is_population_file(path)) {
          benchmark::DoNotOptimize(load_population(path));
        } else {
          benchmark::DoNotOptimize(load(path, options));
        }
      }
    });
  }

  // On one thread.
  void add_rows_file(const std::string& path) {
    add(path + "/read", [path](State& state) {
      while (state.KeepRunning()) benchmark::DoNotOptimize(read_rows<float>(path));
      report_rate(state, "bytes", static_cast<double>(std::filesystem::file_size(path)));
    });
    add(path + "/write", [path](State& state) {
      const Matrix<float> rows = read_rows<float>(path);
      std::filesystem::path copy = path;
      copy.replace_extension("written" + copy.extension().string());
      while (state.KeepRunning()) write_rows(copy, rows.view());
      report_rate(state, "bytes", static_cast<double>(std::filesystem::file_size(copy)));
      std::filesystem::remove(copy);
    });
  }

  [[nodiscard]] bool passed() const { return passed_; }

 private:
  // A failure is reported, and the other benchmarks still run.
  void add(const std::string& name, const std::function<void(State&)>& body) {
    const auto guarded = [this, body](State& state) {
      try {
        body(state);
      } catch (const std::exception& error) {
        state.SkipWithError(error.what());
        passed_ = false;
      }
    };
    benchmark::RegisterBenchmark(name.c_str(), guarded)
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }

  const Workload& workload_for(const std::string& spec) {
    return workload_.get(spec, [&] { return make_workload(spec); });
  }

  const Expectation& expectation_for(const std::string& spec, Math math) {
    return expectation_.get(spec + std::string(to_string(math)),
                            [&] { return expect(workload_for(spec), math); });
  }

  // `rows` is 0 for the large batch.
  void evaluate(State& state, const std::string& spec, const Variant& variant, std::size_t rows) {
    const Workload& workload = workload_for(spec);
    if (rows == 0) rows = workload.large_batch(variant.options.device.kind == Device::Kind::cuda);
    const std::string key = spec + variant.name;
    const Trial& trial = trial_.get(key, [&] { return Trial(workload, variant.options); });
    const Batch& batch = batch_.get(key + "/" + std::to_string(rows), [&] {
      Batch checked(workload, rows, variant.memory);
      const Expectation& expectation = expectation_for(spec, variant.options.math);
      warm_up_seconds_ = seconds_of([&] { kernel_ = trial.warm_up(checked, expectation); });
      return checked;
    });

    const std::size_t allocations_before = allocations;
    while (state.KeepRunning()) trial.run(batch);
    const auto allocated = static_cast<double>(allocations - allocations_before);
    state.counters["allocations"] = {allocated, benchmark::Counter::kAvgIterations};
    state.counters["rows"] = static_cast<double>(rows);
    state.counters["warm_up"] = warm_up_seconds_;
    state.SetLabel(kernel_);
    report_rate(state, "edges", workload.edges * static_cast<double>(rows));
    report_rate(state, "evaluated", trial.edges_evaluated() * static_cast<double>(rows));
  }

  // Alternates between two checkpoints that have the same zeros.
  void set_checkpoint(State& state, const std::string& spec) {
    const Model& model = workload_for(spec).members.front();
    std::vector<double> halved(model.theta().begin(), model.theta().end());
    for (double& value : halved) value /= 2;
    Checkpoint next(std::move(halved));
    Checkpoint current = model.checkpoint();
    Evaluator evaluator(model, {.device = Device::cpu(), .precision = Precision::float32});
    while (state.KeepRunning()) {
      evaluator.set_checkpoint(next);
      std::swap(next, current);
    }
    state.counters["compilations"] = static_cast<double>(evaluator.summary().compilations);
    report_rate(state, "parameters", static_cast<double>(model.theta().size()));
  }

  Latest<Workload> workload_;
  Latest<Expectation> expectation_;
  Latest<Trial> trial_;
  Latest<Batch> batch_;
  std::string kernel_;  // Like the next, of that batch.
  double warm_up_seconds_ = 0;
  Latest<GradientTrial> gradient_;
  bool passed_ = true;
};

}  // namespace
}  // namespace dagmill::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) arguments = dagmill::bench::standard_specs();

  dagmill::bench::Suite suite;
  suite.add_peaks();
  for (const std::string& argument : arguments) {
    const bool is_path = argument.find('/') < argument.find(':');
    if (!is_path) {
      suite.add_workload(argument);
    } else if (argument.ends_with(".csv") || argument.ends_with(".npy")) {
      suite.add_rows_file(argument);
    } else {
      suite.add_model_file(argument);
    }
  }
  const std::size_t matched = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return matched > 0 && suite.passed() ? 0 : 1;
}
