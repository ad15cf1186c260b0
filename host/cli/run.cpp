#include <unistd.h>

#include <algorithm>
#include <memory>

#include "dagmill/errors.hpp"
#include "host/cli/networks.hpp"
#include "host/cli/terminal.hpp"

namespace dagmill::cli {
namespace {

// Few enough rows to stay in cache between reading, evaluating and writing, and for the progress
// bar to move; but where memory allows, enough to give every thread its tiles.
std::size_t rows_per_step(const Networks& networks, const Device& device, int threads) {
  constexpr std::size_t kMost = std::size_t{1} << 20;
  if (device.kind == Device::Kind::reference) return networks.rows_within(1e8, 1e6, kMost);
  if (device.kind == Device::Kind::cuda) return networks.rows_within(1e12, 32e6, kMost);
  const std::size_t rows = std::max(networks.rows_within(1e10 * threads, 5e5 * threads, kMost),
                                    networks.rows_within(1e15, 64e6, std::size_t{256} * threads));
  return rows > 64 ? rows / 64 * 64 : rows;
}

template <typename T>
void run_rows(const RunCommand& command, const Networks& networks) {
  const int threads = threads_of(command.options);
  RowReader reader = open_input(command.input, networks, command.options);
  Runner<T> runner(networks, command.options);

  // Calls `write` with the outputs of each step.
  const auto stream = [&](const auto& write) {
    const std::size_t step = rows_per_step(networks, command.options.device, threads);
    const auto buffer = std::make_unique_for_overwrite<T[]>(step * reader.columns());
    const MatrixView<T> inputs{buffer.get(), step, reader.columns()};
    ProgressBar progress(command.output != "-" || isatty(STDOUT_FILENO) == 0);
    std::size_t done = 0;
    while (const std::size_t rows = reader.read(inputs)) {
      write(runner.evaluate(inputs.slice(0, rows)));
      done += rows;
      progress.update(reader.progress(), format_count(done) + " rows");
    }
    if (done == 0) notify(command.input.path.string() + ": there are no rows.");
  };

  if (command.categories) {
    CategoryWriter writer(command.output);
    stream([&](StackView<const T> outputs) { writer.write(outputs.first); });
    writer.commit();
    return;
  }
  WriteOptions options{.format = command.output_format, .rows = reader.rows(), .threads = threads};
  if (command.header) options.header = output_schema(networks.architecture()).names;
  if (networks.is_stack()) options.members = networks.members();
  RowWriter<T> writer(command.output, networks.architecture().output_count(), std::move(options));
  stream([&](StackView<const T> outputs) { writer.write(outputs); });
  writer.commit();
}

}  // namespace

bool execute(const RunCommand& command) {
  const Networks networks(protect_sources({command.output}, command.model, {command.input.path}));
  networks.require_checkpoint();
  if (command.categories && networks.is_stack()) {
    throw InputError("--categories takes one model, not a population or a matrix of checkpoints.");
  }
  if (networks.precision(command.options) == Precision::float32) {
    run_rows<float>(command, networks);
  } else {
    run_rows<double>(command, networks);
  }
  return true;
}

}  // namespace dagmill::cli
