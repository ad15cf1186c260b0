#include "host/runtime/cuda/pipeline.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "host/runtime/cuda/memory.hpp"
#include "host/runtime/thread_pool.hpp"
#include "kernels/cuda/steps.hpp"

namespace dagmill::cuda {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20;
constexpr std::size_t kHostPieceBytes = 32 * kMebibyte;
constexpr std::size_t kSmallestOverlappedPiece = 2 * kMebibyte;
constexpr std::size_t kDevicePieceBytes = 256 * kMebibyte;
constexpr std::size_t kTransferCount = 3;  // One being packed, one being copied, one computing.
constexpr std::size_t kRowMultiple = 128;  // Of every tile.

struct Piece {
  std::size_t first_job = 0;
  std::size_t jobs = 0;
  std::size_t first_row = 0;
  std::size_t rows = 0;

  /// Its part of a stack. One matrix that all jobs share stays one.
  template <typename Element>
  [[nodiscard]] StackView<Element> of(StackView<Element> stack) const {
    return {stack[first_job].slice(first_row, rows), jobs, stack.stride};
  }
};

template <typename Element>
std::size_t distinct_members(StackView<Element> stack) {
  return stack.stride == 0 ? 1 : stack.members;
}

// Copies host rows on several threads: one cannot keep the bus busy.
template <typename From, typename To>
void copy_stack(StackView<From> from, StackView<To> to, std::span<const std::uint8_t> active,
                int threads) {
  constexpr std::size_t kTaskValues = std::size_t{1} << 16;
  const std::size_t rows = from.first.rows;
  const std::size_t total = distinct_members(from) * rows;
  const std::size_t task_rows = kTaskValues / (from.first.columns + 1) + 1;
  parallel_for((total + task_rows - 1) / task_rows, threads, [&](std::size_t task) {
    const std::size_t end = std::min(total, (task + 1) * task_rows);
    for (std::size_t next = task * task_rows; next < end;) {
      const std::size_t member = next / rows;
      const std::size_t count = std::min(end - next, rows - next % rows);
      if (active.empty() || active[member] != 0) {
        copy_rows(from[member].slice(next % rows, count), to[member].slice(next % rows, count));
      }
      next += count;
    }
  });
}

// One piece in flight. The pinned and the device buffer have the same layout.
template <typename T, typename Row>
class Transfer {
 public:
  static constexpr std::size_t kAlignment = 256;
  static constexpr std::size_t kPaddingBytes = 7 * kAlignment;

  /// For arrays on the host it leases a channel; otherwise it uses the caller's stream.
  Transfer(Gpu& gpu, const Work<Row>& work, std::size_t bytes, int threads)
      : gpu_(gpu),
        work_(work),
        threads_(threads),
        channel_(work.memory().is_host() ? gpu.lease_channel() : Gpu::Lease()),
        stream_(channel_ ? channel_->stream : static_cast<cudaStream_t>(work.call->stream)),
        buffer_(gpu, bytes, stream_) {
    if (channel_) channel_->reserve(bytes);
  }

  void start(const Resident<T>& resident, const Piece& piece, std::size_t output_count) {
    used_ = 0;
    DeviceWork<T> device{.first_job = piece.first_job,
                         .inputs = stage(piece.of(work_.inputs)),
                         .choice = work_.call->choice,
                         .stage_seconds = work_.call->stage_seconds};
    if (work_.checkpoints) {
      device.checkpoints = stage({work_.checkpoints->slice(piece.first_job, piece.jobs)}).first;
    }
    const StackView<const T> targets =
        work_.loss ? stage(piece.of(work_.targets)) : StackView<const T>{};
    if (channel_) copy(buffer_.as<std::byte>(), channel_->pinned, used_, cudaMemcpyHostToDevice);
    if (!work_.call->active.empty()) {
      device.active = work_.call->active.subspan(piece.first_job, piece.jobs);
      device.device_active = stage_list(device.active);
    }

    device.outputs = {{nullptr, piece.rows, output_count}, piece.jobs};
    if constexpr (std::is_same_v<T, Row>) {
      if (!channel_ && !work_.loss) {
        device.outputs = piece.of(work_.outputs);
        return resident.queue(device, stream_);
      }
    }
    device.outputs.first.data = take<T>(piece.jobs * piece.rows * output_count);
    resident.queue(device, stream_);
    deliver(piece, device, targets);
  }

  /// Waits for the piece in flight, if anything of it is bound for the host, and hands that over.
  void finish() {
    if (!pending_) return;
    const Piece piece = *std::exchange(pending_, std::nullopt);
    if (work_.loss) {
      const std::vector<double> sums = fetch(device_sums_, piece.jobs, stream_);
      for (std::size_t job = 0; job < piece.jobs; ++job) {
        work_.loss_sums[piece.first_job + job] += sums[job];
      }
      return;
    }
    check(cudaStreamSynchronize(stream_), "running a model");
    const std::span<const std::uint8_t> active = work_.call->active;
    copy_stack(pinned_outputs_, piece.of(work_.outputs),
               active.empty() ? active : active.subspan(piece.first_job), threads_);
  }

 private:
  template <typename Element>
  Element* take(std::size_t count) {
    std::byte* start = buffer_.as<std::byte>() + used_;
    used_ += (count * sizeof(Element) + kAlignment - 1) / kAlignment * kAlignment;
    return reinterpret_cast<Element*>(start);
  }

  [[nodiscard]] StackView<T> pinned_twin(StackView<T> stack) const {
    stack.first.data =
        reinterpret_cast<T*>(channel_->pinned + (reinterpret_cast<std::byte*>(stack.first.data) -
                                                 buffer_.as<std::byte>()));
    return stack;
  }

  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copying rows");
  }

  // Where an array will be on the device, in the device's precision.
  StackView<const T> stage(StackView<const Row> given) {
    if constexpr (std::is_same_v<T, Row>) {
      if (!channel_) return given;
    }
    const std::size_t member_values = given.first.rows * given.first.columns;
    const StackView<T> staged{
        {take<T>(distinct_members(given) * member_values), given.first.rows, given.first.columns},
        given.members,
        given.stride == 0 ? 0 : member_values};
    if (channel_) {
      copy_stack(given, pinned_twin(staged), {}, threads_);
    } else if constexpr (!std::is_same_v<T, Row>) {
      given.members = distinct_members(given);
      check(convert(given, staged, nullptr, stream_), "converting rows");
    }
    return staged;
  }

  template <typename Item>
  const Item* stage_list(std::span<const Item> items) {
    auto* staged = take<Item>(items.size());
    send(gpu_, std::vector(items.begin(), items.end()), staged, stream_);
    return staged;
  }

  void deliver(const Piece& piece, const DeviceWork<T>& device, StackView<const T> targets) {
    if (work_.loss) {
      device_sums_ = take<double>(piece.jobs * loss_scratch_size(piece.rows));
      const double* labels = work_.labels.empty() ? nullptr : stage_list(work_.labels);
      check(add_losses<T>(*work_.loss, device.outputs, targets, labels, device.device_active,
                          device_sums_, stream_),
            "reducing losses");
      pending_ = piece;
    } else if (channel_) {
      pinned_outputs_ = pinned_twin(device.outputs);
      copy(pinned_outputs_.first.data, device.outputs.first.data,
           piece.jobs * device.outputs.stride * sizeof(T), cudaMemcpyDeviceToHost);
      pending_ = piece;
    } else if constexpr (!std::is_same_v<T, Row>) {
      check(convert<T, Row>(device.outputs, piece.of(work_.outputs), device.device_active, stream_),
            "converting rows");
    }
  }

  Gpu& gpu_;
  const Work<Row>& work_;
  int threads_;
  Gpu::Lease channel_;  // Outlives the buffer, which is freed on its stream.
  cudaStream_t stream_;
  Scratch buffer_;
  std::size_t used_ = 0;
  std::optional<Piece> pending_;
  StackView<T> pinned_outputs_;
  double* device_sums_ = nullptr;
};

// The bytes of a transfer's buffer, as a function of a piece's size.
struct Footprint {
  std::size_t for_each_row = 0;  // What all jobs share.
  std::size_t for_each_job = 0;
  std::size_t for_each_job_row = 0;

  [[nodiscard]] std::size_t bytes(std::size_t jobs, std::size_t rows) const {
    return rows * for_each_row + jobs * (for_each_job + rows * for_each_job_row);
  }
};

template <typename T, typename Row>
Footprint measure(const Work<Row>& work, std::size_t output_count) {
  const bool is_staged = work.memory().is_host() || !std::is_same_v<T, Row>;
  Footprint footprint;
  const auto add = [&](StackView<const Row> stack) {
    if (is_staged) {
      (stack.stride == 0 ? footprint.for_each_row : footprint.for_each_job_row) +=
          stack.first.columns * sizeof(T);
    }
  };
  add(work.inputs);
  if (is_staged || work.loss) footprint.for_each_job_row += output_count * sizeof(T);
  if (is_staged && work.checkpoints) {
    footprint.for_each_job += work.checkpoints->columns * sizeof(T);
  }
  if (!work.call->active.empty()) footprint.for_each_job += 1;
  if (work.loss) {
    add(work.targets);
    footprint.for_each_job += sizeof(double);
    footprint.for_each_job_row +=
        (loss_scratch_size(kRowMultiple) * sizeof(double) + kRowMultiple - 1) / kRowMultiple;
  }
  return footprint;
}

// The largest piece within `budget`, or the smallest that there is. It favours many jobs, which
// share their rows, unless each job has a checkpoint to copy and bind.
Piece largest_piece(const Footprint& footprint, std::size_t jobs, std::size_t rows,
                    bool favour_rows, std::size_t budget) {
  const auto rows_with = [&](std::size_t job_count) {
    const std::size_t row_bytes = footprint.for_each_row + job_count * footprint.for_each_job_row;
    return row_bytes == 0 ? rows : budget / row_bytes;
  };
  std::size_t piece_rows =
      favour_rows ? rows_with(1) : std::max(rows_with(jobs), std::min(kRowMultiple, rows_with(1)));
  if (piece_rows < rows && piece_rows > kRowMultiple) piece_rows -= piece_rows % kRowMultiple;
  piece_rows = std::clamp<std::size_t>(piece_rows, 1, std::min(rows, kMostRows));
  const std::size_t job_bytes = footprint.for_each_job + piece_rows * footprint.for_each_job_row;
  constexpr std::size_t kMostJobs = std::size_t{1} << 24;
  return {.jobs = std::clamp<std::size_t>(budget / std::max<std::size_t>(job_bytes, 1), 1,
                                          std::min(jobs, kMostJobs)),
          .rows = piece_rows};
}

template <typename T, typename Row>
void run_pieces(Gpu& gpu, const Resident<T>& resident, const Work<Row>& work,
                std::size_t output_count, int threads, const Piece& size,
                std::size_t transfer_bytes) {
  std::array<std::optional<Transfer<T, Row>>, kTransferCount> transfers;
  const std::size_t transfer_count = work.memory().is_host() ? kTransferCount : 1;
  std::size_t turn = 0;
  for (std::size_t job = 0; job < work.jobs(); job += size.jobs) {
    for (std::size_t row = 0; row < work.rows(); row += size.rows) {
      if (work.call->poll) work.call->poll();
      std::optional<Transfer<T, Row>>& slot = transfers[turn++ % transfer_count];
      Transfer<T, Row>& transfer = slot ? *slot : slot.emplace(gpu, work, transfer_bytes, threads);
      transfer.finish();
      transfer.start(resident,
                     {job, std::min(size.jobs, work.jobs() - job), row,
                      std::min(size.rows, work.rows() - row)},
                     output_count);
    }
  }
  for (std::size_t i = 0; i < transfer_count; ++i) {
    if (std::optional<Transfer<T, Row>>& slot = transfers[(turn + i) % transfer_count])
      slot->finish();
  }
}

}  // namespace

template <typename T, typename Row>
void run_in_pieces(Gpu& gpu, const Resident<T>& resident, const Work<Row>& work,
                   std::size_t output_count, int threads) {
  const Footprint buffer = measure<T>(work, output_count);
  Footprint total = buffer;
  if (work.checkpoints) total.for_each_job += resident.checkpoint_bytes();

  std::size_t budget = kDevicePieceBytes;
  if (work.memory().is_host()) {
    budget = std::clamp(total.bytes(work.jobs(), work.rows()) / (2 * kTransferCount),
                        kSmallestOverlappedPiece, kHostPieceBytes);
  }
  while (true) {
    const Piece size =
        largest_piece(total, work.jobs(), work.rows(), work.checkpoints.has_value(), budget);
    const std::size_t bytes = buffer.bytes(size.jobs, size.rows) + work.labels.size_bytes();
    try {
      return run_pieces(gpu, resident, work, output_count, threads, size,
                        bytes == 0 ? 0 : bytes + Transfer<T, Row>::kPaddingBytes);
    } catch (const OutOfMemory&) {
      budget = std::min(budget, total.bytes(size.jobs, size.rows)) / 2;
      if (budget == 0 || size.jobs * size.rows == 1) throw;
      std::ranges::fill(work.loss_sums, 0);
    }
  }
}

template void run_in_pieces(Gpu&, const Resident<float>&, const Work<float>&, std::size_t, int);
template void run_in_pieces(Gpu&, const Resident<float>&, const Work<double>&, std::size_t, int);
template void run_in_pieces(Gpu&, const Resident<double>&, const Work<float>&, std::size_t, int);
template void run_in_pieces(Gpu&, const Resident<double>&, const Work<double>&, std::size_t, int);

}  // namespace dagmill::cuda
