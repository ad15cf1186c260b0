#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "dagmill/errors.hpp"
#include "dagmill/generate.hpp"
#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"
#include "host/cli/verdict.hpp"

namespace dagmill::cli {
namespace {

std::size_t default_rows(const VerifyCommand& command, const Networks& networks) {
  if (command.input.path.empty()) return networks.rows_within(1e9, 1e8, 1000);
  return networks.has_heavy_rows() ? networks.rows_within(1e10, 1e8, 1000)
                                   : std::numeric_limits<std::size_t>::max();
}

// Takes the rows through the reference and every device, a step at a time.
template <typename T>
std::vector<Verdict> compare(const VerifyCommand& command, const Networks& networks,
                             const std::vector<Device>& devices) {
  std::optional<RowReader> reader;
  if (!command.input.path.empty()) reader = open_input(command.input, networks, command.options);
  std::vector<Runner<T>> runners;
  for (const Device& device : devices) {
    Options options = command.options;
    options.device = device;
    runners.emplace_back(networks, options);
  }

  const std::size_t total = command.rows.value_or(default_rows(command, networks));
  const std::size_t step = networks.rows_within(2e8, 4e6, 1 << 14);
  const std::size_t columns = networks.architecture().input_count();
  std::vector<Verdict> verdicts(devices.size());
  ProgressBar progress;
  for (std::size_t done = 0; done < total;) {
    std::size_t rows = std::min(step, total - done);
    Matrix<T> batch =
        reader ? Matrix<T>(rows, columns) : random_rows<T>(rows, columns, command.seed + done);
    if (reader) rows = reader->read(batch.view());
    if (rows == 0) break;

    const MatrixView<const T> inputs = batch.view().slice(0, rows);
    const StackVerifier<T> verifier(networks, inputs, tolerance_of(command, networks));
    for (std::size_t index = 0; index < runners.size(); ++index) {
      verifier.check(runners[index].evaluate(inputs), done, verdicts[index]);
    }
    done += rows;
    const double share = static_cast<double>(done) / static_cast<double>(total);
    progress.update(std::max(share, reader ? reader->progress().value_or(0) : 0),
                    format_count(done) + " rows");
  }
  return verdicts;
}

}  // namespace

bool execute(const VerifyCommand& command) {
  const Networks networks(command.model);
  networks.require_checkpoint();
  const Precision precision = networks.precision(command.options);
  const std::vector<Device> devices = devices_to_compare(command);
  const std::vector<Verdict> verdicts = precision == Precision::float32
                                            ? compare<float>(command, networks, devices)
                                            : compare<double>(command, networks, devices);
  const Agreement& any = verdicts[0].agreement;
  if (any.rows == 0) {
    throw InputError(command.input.path.string() + ": there are no rows to verify.");
  }

  std::vector<std::vector<std::string>> rows = {
      {"device", "rows", "ill-conditioned", "failed", "largest error", "result"}};
  std::string notes;
  bool passed = true;
  for (std::size_t index = 0; index < devices.size(); ++index) {
    const Agreement& agreement = verdicts[index].agreement;
    const std::string device = to_string(devices[index]);
    rows.push_back(
        {device, format_count(agreement.rows), format_count(agreement.ill_conditioned_rows),
         format_count(agreement.failed_rows), fmt::format("{:.1e}", agreement.worst.error),
         agreement.passed()          ? "ok"
         : agreement.failed_rows > 0 ? "FAILED"
                                     : "not judged"});
    passed &= agreement.passed();
    if (agreement.failed_rows == 0) continue;
    notes += fmt::format("On {}, {}.\n", device, verdicts[index].describe_worst(networks));
  }
  if (any.ill_conditioned_rows > 0) {
    notes +=
        "On an ill-conditioned row the float32 reference itself strays. Check those with "
        "--precision float64.\n";
  }
  if (!command.rows && networks.has_heavy_rows() && any.rows == default_rows(command, networks)) {
    notes += "The reference is slow on so large a network; --rows checks more.\n";
  }
  if (command.devices.empty() && devices.size() == 1) notes += "No GPU was found.\n";
  print(fmt::format(
      "{} against the float64 reference, on {}, to within {:g}\n\n{}{}{}", to_string(precision),
      command.input.path.empty() ? "seeded rows" : "the input's rows",
      tolerance_of(command, networks), table(rows, 1), notes.empty() ? "" : "\n", notes));
  return passed;
}

}  // namespace dagmill::cli
