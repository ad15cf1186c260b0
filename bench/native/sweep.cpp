// Checks and times every way that a race tries, to show how far the first guess is from the best.

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <fstream>
#include <iostream>

#include "bench/native/gradient.hpp"
#include "bench/native/trial.hpp"
#include "dagmill/errors.hpp"

namespace dagmill::bench {
namespace {

struct Settings {
  std::vector<std::string> specs = standard_specs();
  Options options{.device = Device::cuda(),
                  .tuning = {.racing = Racing::eager, .generate_code = true}};
  bool gradient = false;
  std::size_t top = 3;
  std::string json;
};

struct Way {
  std::string kernel;
  double seconds;  // Its best.
};

// Makes calls until they have settled, and a few more. The first guess comes first.
template <typename TimeCall>
std::vector<Way> collect_ways(TimeCall time_call) {
  std::vector<Way> ways;
  Choice choice;
  for (int left = 4; left > 0; left -= choice.settled ? 1 : 0) {
    const double seconds = time_call(choice, ways);
    const auto known = std::ranges::find(ways, choice.kernel, &Way::kernel);
    if (known == ways.end()) {
      ways.push_back({choice.kernel, seconds});
    } else {
      known->seconds = std::min(known->seconds, seconds);
    }
  }
  return ways;
}

// Each way runs at least twice in a row, so checking the call after a new one checks them all.
std::vector<Way> sweep(const Settings& settings, const Workload& workload, std::size_t rows,
                       Memory memory) {
  if (settings.gradient) {
    const GradientTrial trial(workload, settings.options, memory);
    return collect_ways([&](Choice& choice, const std::vector<Way>& /*ways*/) {
      return seconds_of([&] { trial.run(trial.rows(), &choice); });
    });
  }
  const Expectation expectation = expect(workload, settings.options.math);
  const Batch batch(workload, rows, memory);
  const Trial trial(workload, settings.options);
  std::optional<std::size_t> checked;
  return collect_ways([&](Choice& choice, const std::vector<Way>& ways) {
    const bool is_checked = std::exchange(checked, ways.size()) != ways.size();
    if (is_checked) batch.poison(expectation);
    const double seconds = seconds_of([&] { trial.run(batch, &choice); });
    if (is_checked) batch.check(expectation, choice.kernel);
    return seconds;
  });
}

void report(const Settings& settings, const std::string& spec, std::ostream& json) {
  const Workload workload = make_workload(spec);
  const bool on_gpu = settings.options.device.kind == Device::Kind::cuda;
  const std::size_t rows = workload.large_batch(on_gpu);
  std::vector<Way> ways = sweep(settings, workload, rows, on_gpu ? Memory::cuda() : Memory::host());
  const auto rate = [&](const Way& way) {
    return workload.edges * static_cast<double>(rows) / way.seconds;
  };
  for (const Way& way : ways) {
    json << fmt::format(R"({{"spec": {:?}, "kernel": {:?}, "rate": {}, "seconds": {}}})", spec,
                        way.kernel, rate(way), way.seconds)
         << '\n';
  }

  const std::string guess = ways.front().kernel;
  std::ranges::sort(ways, {}, &Way::seconds);
  fmt::print("{}, {} rows, {} ways\n", spec, rows, ways.size());
  for (std::size_t place = 0; place < ways.size(); ++place) {
    const Way& way = ways[place];
    if (place >= settings.top && way.kernel != guess) continue;
    fmt::print("  {} {:7.3f} T {:9.1f} µs  {}\n", way.kernel == guess ? "guess" : "     ",
               rate(way) / 1e12, way.seconds * 1e6, way.kernel);
  }
}

bool sweep_all(const Settings& settings) {
  std::ofstream json;
  if (!settings.json.empty()) json.open(settings.json, std::ios::app);
  bool passed = true;
  for (const std::string& spec : settings.specs) {
    try {
      report(settings, spec, json);
    } catch (const Error& error) {
      fmt::print("{} FAILED {}\n", spec, error.what());
      passed = false;
    }
    json.flush();
    std::fflush(stdout);
  }
  return passed;
}

}  // namespace
}  // namespace dagmill::bench

int main(int argc, char** argv) try {
  dagmill::bench::Settings settings;
  dagmill::Options& options = settings.options;
  CLI::App app("Checks and times each way that a race tries, with rows on the device.");
  app.add_option("workloads", settings.specs, "Such as radix or tiny:rows=4096; by default, all");
  const auto add_name = [&](const char* flag, auto& target, auto parse, const char* help) {
    app.add_option_function<std::string>(
        flag, [&target, parse](const std::string& name) { target = parse(name); }, help);
  };
  add_name("--device", options.device, dagmill::Device::parse, "cuda or cpu");
  add_name("--math", options.math, dagmill::parse_math, "exact, bf16x3 or fp16");
  add_name("--kernel", options.tuning.cuda_kernel, dagmill::parse_cuda_kernel, "Only this one");
  add_name("--racing", options.tuning.racing, dagmill::parse_racing,
           "off runs only the first guess");
  app.add_option("--tile-bytes", options.tuning.tile_bytes, "Only tiles of this size");
  app.add_option("--block-threads", options.tuning.block_threads, "Only blocks of this size");
  app.add_option("--group-width", options.tuning.group_width, "The most nodes in a register group");
  app.add_flag("--gradient", settings.gradient,
               "Time gradients, of which only the first is checked");
  app.add_option("--top", settings.top, "How many of the fastest to print");
  app.add_option("--json", settings.json, "Append every result to this file, as JSON Lines");
  CLI11_PARSE(app, argc, argv);
  return dagmill::bench::sweep_all(settings) ? 0 : 1;
} catch (const dagmill::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
