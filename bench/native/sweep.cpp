// Times every CUDA kernel, tile and block size, to show how far the built-in rule is from the best.

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <fstream>
#include <future>
#include <iostream>

#include "bench/native/trial.hpp"
#include "dagmill/errors.hpp"

namespace dagmill::bench {
namespace {

struct Settings {
  std::vector<std::string> specs = standard_specs();
  std::string device = "cuda";
  std::vector<std::string> kernels = {"shared_tile", "cached_tile", "wave"};
  std::vector<int> tile_bytes = {64, 128, 256, 512};
  std::vector<int> block_threads = {128, 256, 512, 1024};
  int group_width = Tuning().group_width;
  bool rule_only = false;
  bool no_rule = false;
  int repeats = 5;
  std::size_t top = 3;
  std::string json;
};

struct Result {
  Tuning tuning;
  double rate = 0;  // Edges a second, or 0 if the tuning does not apply or has failed.
  std::string description;
  bool failed = false;
};

bool is_rule(const Tuning& tuning) {
  return tuning.cuda_kernel == CudaKernel::automatic && tuning.tile_bytes == 0 &&
         tuning.block_threads == 0;
}

std::string label(const Tuning& tuning) {
  if (is_rule(tuning)) return "rule";
  return fmt::format("{}/{}/{}", to_string(tuning.cuda_kernel), tuning.tile_bytes,
                     tuning.block_threads);
}

CudaKernel find_kernel(const std::string& name) {
  for (const CudaKernel kernel : {CudaKernel::automatic, CudaKernel::shared_tile,
                                  CudaKernel::cached_tile, CudaKernel::wave}) {
    if (to_string(kernel) == name) return kernel;
  }
  throw InputError("there is no kernel called '" + name + "'");
}

std::vector<Tuning> tunings(const Settings& settings) {
  Tuning tuning{.group_width = settings.group_width};
  std::vector<Tuning> all;
  if (!settings.no_rule) all.push_back(tuning);
  if (settings.rule_only) return all;
  for (const std::string& kernel : settings.kernels) {
    tuning.cuda_kernel = find_kernel(kernel);
    for (const int bytes : settings.tile_bytes) {
      tuning.tile_bytes = bytes;
      for (const int threads : settings.block_threads) {
        tuning.block_threads = threads;
        all.push_back(tuning);
      }
    }
  }
  return all;
}

class Sweep {
 public:
  Sweep(const Settings& settings, const std::string& spec)
      : settings_(settings),
        device_(Device::parse(settings.device)),
        memory_(device_.kind == Device::Kind::cuda ? Memory::cuda() : Memory::host()),
        workload_(make_workload(spec)),
        expectation_(expect(workload_)),
        batch_(workload_, workload_.large_batch(!memory_.is_host()), memory_) {}

  // Compiles a tuning on each core, and times them once all are quiet again.
  std::vector<Result> run() {
    const std::vector<Tuning> all = tunings(settings_);
    std::vector<Result> results;
    while (results.size() < all.size()) {
      std::vector<std::future<Trial>> trials;
      for (std::size_t i = results.size();
           i < all.size() && std::ssize(trials) < available_threads(); ++i) {
        trials.push_back(std::async(std::launch::async, [&, i] {
          return Trial(workload_, {.device = device_, .tuning = all[i]});
        }));
      }
      for (const std::future<Trial>& trial : trials) trial.wait();
      for (std::future<Trial>& trial : trials) {
        results.push_back(measure(trial, all[results.size()]));
      }
    }
    return results;
  }

  [[nodiscard]] std::size_t rows() const { return batch_.rows(); }

 private:
  Result measure(std::future<Trial>& compiled, const Tuning& tuning) {
    try {
      const Trial trial = compiled.get();
      std::vector<double> times = {trial.run_checked(batch_, expectation_)};
      // The first run also pays for set-up. What is far behind even so is not run again.
      if (settings_.repeats > 0 && times.front() < 4 * fastest_ + 0.1) {
        times = {trial.seconds(batch_)};
        while (std::ssize(times) < settings_.repeats && times.front() < 1.5 * fastest_) {
          times.push_back(trial.seconds(batch_));
        }
      }
      std::ranges::sort(times);
      const double median = times[times.size() / 2];
      fastest_ = std::min(fastest_, median);
      return {tuning, workload_.edges * static_cast<double>(rows()) / median,
              trial.describe(rows())};
    } catch (const InputError& error) {
      return {tuning, 0, error.what(), is_rule(tuning)};
    } catch (const Error& error) {
      return {tuning, 0, error.what(), true};
    }
  }

  const Settings& settings_;
  Device device_;
  Memory memory_;
  Workload workload_;
  Expectation expectation_;
  Batch batch_;
  double fastest_ = 1e9;
};

// The rule, the best few, and the best of each kernel; then the first failures.
void print(std::vector<Result> results, std::size_t top) {
  std::ranges::stable_sort(results, std::greater(), &Result::rate);
  std::vector<CudaKernel> seen;
  std::size_t failures = 0;
  for (std::size_t place = 0; place < results.size(); ++place) {
    const auto& [tuning, rate, description, failed] = results[place];
    if (failed && failures++ < 3) fmt::print("  {:<21} FAILED {}\n", label(tuning), description);
    const bool leads_kernel = std::ranges::count(seen, tuning.cuda_kernel) == 0;
    if (rate == 0 || (place >= top && !leads_kernel)) continue;
    seen.push_back(tuning.cuda_kernel);
    fmt::print("  {:<21}{:7.3f} T{:4.0f}%  {}\n", label(tuning), rate / 1e12,
               100 * rate / results.front().rate, place == 0 || is_rule(tuning) ? description : "");
  }
  if (failures > 3) fmt::print("  and {} more FAILED\n", failures - 3);
}

bool sweep_all(const Settings& settings) {
  std::ofstream json;
  if (!settings.json.empty()) json.open(settings.json, std::ios::app);
  bool passed = true;
  for (const std::string& spec : settings.specs) {
    try {
      Sweep sweep(settings, spec);
      const std::vector<Result> results = sweep.run();
      fmt::print("{}, {} rows\n", spec, sweep.rows());
      print(results, settings.top);
      for (const Result& result : results) {
        passed = passed && !result.failed;
        json << fmt::format(
                    R"({{"spec": {:?}, "tuning": {:?}, "rate": {}, "failed": {}, "note": {:?}}})",
                    spec, label(result.tuning), result.rate, result.failed, result.description)
             << '\n';
      }
    } catch (const Error& error) {
      fmt::print("{} FAILED {}\n", spec, error.what());
      passed = false;
    }
    json.flush();
    std::cout.flush();
  }
  return passed;
}

}  // namespace
}  // namespace dagmill::bench

int main(int argc, char** argv) {
  dagmill::bench::Settings settings;
  CLI::App app("Checks and times each kernel/tile bytes/block threads, with rows on the device.");
  app.add_option("workloads", settings.specs, "Such as radix or tiny:rows=4096; by default, all");
  const auto add_list = [&](const char* name, auto& list, const char* help) {
    app.add_option(name, list, help)->delimiter(',')->allow_extra_args(false);
  };
  add_list("--kernels", settings.kernels, "Of shared_tile, cached_tile, wave and automatic");
  add_list("--tile-bytes", settings.tile_bytes, "0 leaves it to the rule");
  add_list("--block-threads", settings.block_threads, "0 leaves it to the rule");
  app.add_option("--group-width", settings.group_width, "The most nodes in a register group");
  app.add_option("--device", settings.device, "cuda or cpu");
  app.add_flag("--rule-only", settings.rule_only, "Run only the rule's choice");
  app.add_flag("--no-rule", settings.no_rule, "Run only the overrides");
  app.add_option("--repeats", settings.repeats, "Runs after the checked one; 0 suits a profiler");
  app.add_option("--top", settings.top, "How many of the fastest to print");
  app.add_option("--json", settings.json, "Append every result to this file, as JSON Lines");
  CLI11_PARSE(app, argc, argv);
  return dagmill::bench::sweep_all(settings) ? 0 : 1;
}
