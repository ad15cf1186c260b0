#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>

#include "dagmill/errors.hpp"
#include "dagmill/generate.hpp"
#include "host/cli/layer_table.hpp"
#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"
#include "host/cli/verdict.hpp"

namespace dagmill::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

// The edge evaluations that the reference is given at once.
constexpr double kReferenceEdges = 2e8;
// In seconds. A call of the reference that takes longer is not repeated.
constexpr double kSlowCall = 0.3;

std::uint64_t peak_memory() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
}

std::string format_rows(std::size_t rows) {
  return format_count(rows) + (rows == 1 ? " row" : " rows");
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

// The median time of one call. Short calls are timed in runs, so that the clock does not show.
template <typename Call>
double median_seconds(double budget, const Call& call) {
  std::vector<double> samples;
  std::size_t calls = 1;
  const Stopwatch total;
  while (total.seconds() < budget || samples.empty() ||
         (samples.size() < 3 && total.seconds() < 10 * budget)) {
    const Stopwatch run;
    for (std::size_t done = 0; done < calls; ++done) call();
    const double seconds = run.seconds();
    if (seconds < 1e-4) {
      calls *= 2;
    } else {
      samples.push_back(seconds / static_cast<double>(calls));
    }
  }
  return median(std::move(samples));
}

template <typename T>
class Benchmark {
 public:
  Benchmark(const BenchCommand& command, const Networks& networks)
      : command_(command), networks_(networks), batches_(command.batches) {
    choose_rows();
  }

  // Throws, before timing a batch, if its first rows disagree with the reference.
  void run(const std::vector<Device>& devices) {
    const std::size_t reference_rows = networks_.rows_within(kReferenceEdges, 4e6, 1024);
    const StackVerifier<T> verifier(networks_, first_rows(reference_rows),
                                    tolerance_of(command_, networks_));
    Options options = command_.options;
    options.device = Device::cpu();
    options.tuning.racing = Racing::eager;  // It ends where a long job would, but sooner.
    const std::uint64_t edges_kept = count_edges_kept(options);
    facts.push_back(
        {"edges", fmt::format("{} stored, {} evaluated for each row",
                              format_count(networks_.edge_count()), format_count(edges_kept))});

    ProgressBar progress;
    for (const Device& device : devices) {
      const bool is_reference = device.kind == Device::Kind::reference;
      const std::string name = to_string(device);
      options.device = device;
      const Stopwatch compiling;
      Runner<T> runner(networks_, options);
      const double compile_seconds = compiling.seconds();

      Verdict verdict;
      for (const std::size_t batch : batches_) {
        const MatrixView<const T> inputs =
            first_rows(is_reference ? std::min(batch, reference_rows) : batch);
        if (inputs.rows < batch && batch != batches_[0]) break;
        progress.update({}, fmt::format("timing {} rows on {}", format_count(inputs.rows), name));
        Choice choice{.settled = is_reference};
        while (!choice.settled) runner.evaluate(inputs, {.choice = &choice});
        const Stopwatch checked_call;
        const StackView<const T> outputs = runner.evaluate(inputs, {.choice = &choice});
        const double checked_seconds = checked_call.seconds();
        verifier.check(outputs, 0, verdict);
        if (device.kind == Device::Kind::cuda) {
          choices.push_back({format_rows(inputs.rows), choice.kernel});
        }
        if (verdict.agreement.failed_rows > 0) {
          throw Error(fmt::format("{} disagrees with the reference, so nothing is reported: {}.",
                                  name, verdict.describe_worst(networks_)));
        }
        const double seconds =
            is_reference && checked_seconds > std::max(command_.seconds, kSlowCall)
                ? checked_seconds
                : median_seconds(command_.seconds, [&] { runner.evaluate(inputs); });
        add_timing(device, inputs.rows, seconds,
                   is_reference ? networks_.edge_count() : edges_kept);
      }
      if (is_reference) continue;
      if (command_.profile) add_profile(name, runner);
      const Agreement& agreement = verdict.agreement;
      if (!agreement.passed()) {
        throw Error(
            "every row is ill-conditioned, so nothing is checked or reported. Try --precision "
            "float64.");
      }
      facts.push_back(
          {name,
           fmt::format(
               "compiled in {}; largest error {:.1e} on {} rows ({} more were ill-conditioned)",
               format_seconds(compile_seconds), agreement.worst.error,
               format_count(agreement.rows - agreement.ill_conditioned_rows),
               format_count(agreement.ill_conditioned_rows))});
    }
  }

  Table facts;
  Table choices;
  std::string profiles;
  Table timings = {
      {"device", "rows", "time", "rows/s", "nominal edges/s", "evaluated edges/s", "speed-up"}};

 private:
  // With a matrix of checkpoints, no edge is dropped for its weight.
  [[nodiscard]] std::uint64_t count_edges_kept(Options options) const {
    const bool has_many = networks_.checkpoints().has_value();
    options.tuning.specialize = options.tuning.specialize && !has_many;
    return Runner<T>(networks_, options).summary().edges_kept *
           (has_many ? networks_.members() : 1);
  }

  // A stage's time is its median over some calls.
  void add_profile(const std::string& device, Runner<T>& runner) {
    std::vector<std::string> titles;
    std::vector<std::vector<double>> times;
    for (const std::size_t batch : batches_) {
      std::vector<double> seconds;
      std::vector<std::vector<double>> samples;  // By stage.
      const Stopwatch total;
      do {
        runner.evaluate(first_rows(batch), {.stage_seconds = &seconds});
        samples.resize(seconds.size());
        for (std::size_t i = 0; i < seconds.size(); ++i) samples[i].push_back(seconds[i]);
      } while (!seconds.empty() && total.seconds() < command_.seconds);
      if (seconds.empty()) {
        profiles += fmt::format(
            "\nOn {} the network is one program, so it has no stages to time.\n", device);
        return;
      }
      std::ranges::transform(samples, seconds.begin(), median);
      titles.push_back(format_rows(batch));
      times.push_back(std::move(seconds));
    }
    profiles +=
        fmt::format("\nStages on {}:\n{}", device, profile_table(runner.layers(), titles, times));
  }

  // All of them, or only the first few if they are heavy.
  [[nodiscard]] Matrix<T> read_given_rows(std::size_t few) const {
    const RowFile& file = command_.input;
    if (!networks_.has_heavy_rows()) {
      return read_rows<T>(file.path, input_schema(networks_.architecture()), file.options);
    }
    RowReader reader = open_input(file, networks_, command_.options);
    Matrix<T> first(std::min(few, reader.rows().value_or(few)), reader.columns());
    const MatrixView<const T> rows = first.view().slice(0, reader.read(first.view()));
    return Matrix<T>(rows);
  }

  // A file's rows are repeated where a batch needs more.
  void choose_rows() {
    const std::size_t columns = networks_.architecture().input_count();
    std::size_t large = std::bit_floor(networks_.rows_within(3e10, 32e6, 1 << 18));
    Matrix<T> given;
    if (!command_.input.path.empty()) {
      given = read_given_rows(batches_.empty() ? large : std::ranges::max(batches_));
      large = given.rows();
      if (large == 0)
        throw InputError(command_.input.path.string() + ": there are no rows to time.");
    }
    if (batches_.empty()) {
      batches_ = {1, 64, 1024};
      std::erase_if(batches_, [&](std::size_t batch) { return batch >= large; });
      batches_.push_back(large);
    }
    std::ranges::sort(batches_);
    if (batches_.back() > (std::size_t{1} << 40) / (networks_.values_per_row() + 1)) {
      throw std::bad_alloc();
    }
    rows_ = given.rows() == 0 ? random_rows<T>(batches_.back(), columns, command_.seed)
                              : Matrix<T>(batches_.back(), columns);
    for (std::size_t row = 0; given.rows() > 0 && row < rows_.rows(); ++row) {
      std::ranges::copy(given.view().row(row % given.rows()), rows_.view().row(row).begin());
    }
  }

  [[nodiscard]] MatrixView<const T> first_rows(std::size_t count) const {
    return rows_.view().slice(0, std::min(count, rows_.rows()));
  }

  // The speed-up is over the reference's best rate.
  void add_timing(const Device& device, std::size_t rows, double seconds, std::uint64_t edges) {
    const double rate = static_cast<double>(rows) / seconds;
    const bool is_reference = device.kind == Device::Kind::reference;
    if (is_reference) reference_rate_ = std::max(reference_rate_, rate);
    timings.push_back({to_string(device), format_count(rows), format_seconds(seconds),
                       format_rate(rate),
                       format_rate(rate * static_cast<double>(networks_.edge_count())),
                       format_rate(rate * static_cast<double>(edges)),
                       is_reference ? "" : fmt::format("{:.1f}x", rate / reference_rate_)});
  }

  const BenchCommand& command_;
  const Networks& networks_;
  std::vector<std::size_t> batches_;
  Matrix<T> rows_;
  double reference_rate_ = 0;
};

template <typename T>
void report(const BenchCommand& command, const Networks& networks, Table facts) {
  std::vector<Device> devices = devices_to_compare(command);
  std::erase(devices, Device::reference());
  devices.insert(devices.begin(), Device::reference());
  Benchmark<T> benchmark(command, networks);
  benchmark.run(devices);

  facts.insert(facts.end(), benchmark.facts.begin(), benchmark.facts.end());
  if (command.devices.empty() && devices.size() == 2) facts.push_back({"cuda", "no GPU was found"});
  facts.push_back({"peak memory", format_bytes(peak_memory()) + " on the host, with the rows"});
  print(table(facts, 2) + "\n" + table(benchmark.timings, 1) +
        (benchmark.choices.empty() ? "" : "\n" + table(benchmark.choices, 2)) + benchmark.profiles +
        "\nTimes are medians, from rows on the host to outputs on the host.\n");
}

}  // namespace

bool execute(const BenchCommand& command) {
  const Stopwatch loading;
  const Networks networks(command.model);
  const double load_seconds = loading.seconds();
  networks.require_checkpoint();
  if (command.profile && networks.is_stack()) {
    throw InputError("--profile takes one model, not a population or a matrix of checkpoints.");
  }

  const Precision precision = networks.precision(command.options);
  const int threads = threads_of(command.options);
  Table facts = {{"model", command.model.path.string()},
                 {"loaded in", fmt::format("{}, with a peak of {}", format_seconds(load_seconds),
                                           format_bytes(peak_memory()))},
                 {"precision", std::string(to_string(precision))},
                 {"threads", std::to_string(threads)}};
  if (networks.is_stack()) facts.push_back({"members", format_count(networks.members())});
  if (precision == Precision::float32) {
    report<float>(command, networks, std::move(facts));
  } else {
    report<double>(command, networks, std::move(facts));
  }
  return true;
}

}  // namespace dagmill::cli
