#include <algorithm>
#include <vector>

#include "host/runtime/backend.hpp"
#include "host/runtime/cpu/gradients.hpp"
#include "host/runtime/cpu/stages.hpp"
#include "host/runtime/cpu/tiles.hpp"
#include "host/runtime/cpu/uniforms.hpp"
#include "host/runtime/divide.hpp"
#include "host/runtime/job_by_job.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/thread_pool.hpp"

namespace dagmill {
namespace {

// Costs are in edge evaluations of a full tile, of which a core does some tens each nanosecond.
constexpr double kNodeCost = 4;
constexpr double kSmallestTask = 2e5;  // Worth handing to another thread.
constexpr double kLargestTask = 2e9;   // Polls stay a fraction of a second apart.
constexpr std::size_t kTasksPerThread = 16;
// A loss is summed over this many parts of the rows, whatever the number of threads, or over more
// if these would be too large for a task.
constexpr std::size_t kLossParts = 256;

template <typename T>
class CpuBackend final : public BackendOf<CpuBackend<T>> {
  static constexpr std::size_t kNarrowRows = CpuTiles<T>::kNarrowRows;
  static constexpr std::size_t kWideRows = CpuTiles<T>::kWideRows;

 public:
  CpuBackend(std::span<const Member> members, const Options& options)
      : members_(members),
        tuning_(options.tuning),
        tiles_(options.tuning),
        threads_(options.threads) {
    std::vector<std::size_t> blocked_members;
    for (const Member& member : members) {
      const Program& program = member.program();
      const auto* weights = std::get_if<std::vector<T>>(&member.weights.packed);
      CpuJob<T>& job = jobs_.emplace_back();
      job.job = {program.view(), weights != nullptr ? weights->data() : nullptr, nullptr};
      if (member.loaded->cpu_tape.blocked) {
        blocked_members.push_back(jobs_.size() - 1);
      } else if (gains_from_widest_tiles(program)) {
        job.likes_widest_tiles = true;
        widest_rows_ = CpuTiles<T>::kWidestRows;
      }
      const auto ends = static_cast<double>(program.input_count + program.outputs.size());
      row_cost_ +=
          (static_cast<double>(program.edge_count) + kNodeCost * (program.node_count + ends + 1)) /
          static_cast<double>(members.size());
    }
    if (!blocked_members.empty()) bind_blocked(blocked_members);
  }

  // The rows of each job are cut into parts, and a task is some consecutive parts.
  template <typename Row>
  void run_work(const Work<Row>& work) const {
    const double job_cost = row_cost_ * static_cast<double>(std::max(work.rows(), kNarrowRows));
    if (work.jobs() == 1 && !work.loss &&
        (job_cost < 2 * kSmallestTask || work.rows() <= kNarrowRows)) {
      if (work.is_active(0)) run_rows(work, 0, 0, work.rows());
      return;
    }

    const std::size_t part_rows = choose_part_rows(work);
    const std::size_t job_parts = divide_up(work.rows(), part_rows);
    const std::size_t parts = work.jobs() * job_parts;
    const double part_cost = job_cost / static_cast<double>(job_parts);
    const double task_cost = std::clamp(
        part_cost * static_cast<double>(parts) / static_cast<double>(threads_ * kTasksPerThread),
        kSmallestTask, kLargestTask);
    const auto task_parts = static_cast<std::size_t>(std::max(1.0, task_cost / part_cost));

    std::vector<double> part_losses(work.loss ? parts : 0);
    const auto run_task = [&](std::size_t task) {
      const std::size_t end = std::min(parts, (task + 1) * task_parts);
      for (std::size_t part = task * task_parts; part < end;) {
        const std::size_t job = part / job_parts;
        const std::size_t count = work.loss ? 1 : std::min(end, (job + 1) * job_parts) - part;
        const std::size_t first_row = part % job_parts * part_rows;
        if (work.is_active(job)) {
          const double loss =
              run_rows(work, job, first_row, std::min(count * part_rows, work.rows() - first_row));
          if (work.loss) part_losses[part] = loss;
        }
        part += count;
      }
    };
    parallel_for(divide_up(parts, task_parts), threads_, run_task, work.call->poll);
    for (std::size_t part = 0; part < part_losses.size(); ++part) {
      work.loss_sums[part / job_parts] += part_losses[part];
    }
  }

  [[nodiscard]] std::string describe(std::size_t rows) const override {
    return tiles_.describe(jobs_[0], rows, threads_);
  }

 private:
  void bind_blocked(std::span<const std::size_t> indices) {
    blocked_weights_.resize(indices.size());
    parallel_for(indices.size(), threads_, [&](std::size_t i) {
      const Member& member = members_[indices[i]];
      const Program& blocked = *member.loaded->cpu_tape.blocked;
      std::vector<T>& weights = blocked_weights_[i];
      weights.resize(blocked.weight_refs.size());
      blocked.bind(std::span(member.weights.as<T>()), std::span<const T>(), weights.data());
      jobs_[indices[i]].blocked = {blocked.view(), weights.data(), nullptr};
    });
  }

  template <typename Row>
  [[nodiscard]] std::size_t choose_part_rows(const Work<Row>& work) const {
    if (work.loss) {
      const auto most_tiles = static_cast<std::size_t>(kLargestTask / row_cost_) / kWideRows + 1;
      return std::min(divide_up(work.rows(), kLossParts * kWideRows), most_tiles) * kWideRows;
    }
    const std::size_t share = divide_up(work.jobs() * work.rows(), threads_);
    return std::min(widest_rows_, divide_up(share, kNarrowRows) * kNarrowRows);
  }

  // Runs some rows of one job on this thread. Returns the sum of their losses, if there is a loss.
  template <typename Row>
  double run_rows(const Work<Row>& work, std::size_t job_index, std::size_t first_row,
                  std::size_t rows) const {
    const Member& member = members_[work.member_of(job_index)];
    CpuJob<T> job = jobs_[work.member_of(job_index)];
    if (!work.checkpoints) {
      return run_tiles(work, job_index, job, first_row, rows, scratch(work, job, rows, 0));
    }

    std::vector<T> converted;
    const std::span<const T> theta = in_precision(work.checkpoints->row(job_index), converted);
    const std::vector<T> uniforms =
        compute_uniforms<T>(member.executable().uniforms, theta, tuning_);
    const Scratch memory = scratch(work, job, rows, member.program().weight_refs.size());
    member.program().bind(theta, std::span(uniforms), memory.weights);
    job.job.weights = memory.weights;
    job.job.theta = theta.data();
    return run_tiles(work, job_index, job, first_row, rows, memory);
  }

  template <typename Row>
  static std::span<const T> in_precision(std::span<const Row> values, std::vector<T>& storage) {
    if constexpr (std::is_same_v<Row, T>) {
      return values;
    } else {
      storage.assign(values.begin(), values.end());
      return storage;
    }
  }

  // The calling thread's scratch, divided up.
  struct Scratch {
    T* values;
    T* weights;
    T* inputs;   // Of a wide tile, if rows are converted.
    T* outputs;  // Of a wide tile, if rows are converted or there is a loss.
  };

  template <typename Row>
  Scratch scratch(const Work<Row>& work, const CpuJob<T>& job, std::size_t rows,
                  std::size_t weight_count) const {
    constexpr bool kConverts = !std::is_same_v<Row, T>;
    const ProgramView& program = job.job.program;
    const std::size_t staged_rows = kConverts || work.loss ? std::min(rows, kWideRows) : 0;
    const std::size_t weights = program.slot_count * tiles_.tile_rows(job, rows);
    const std::size_t inputs = weights + weight_count;
    const std::size_t outputs = inputs + (kConverts ? staged_rows * program.input_count : 0);
    const std::size_t end = outputs + staged_rows * program.output_count;
    T* const start = reinterpret_cast<T*>(thread_scratch(end * sizeof(T)));
    return {start, start + weights, start + inputs, start + outputs};
  }

  template <typename Row>
  double run_tiles(const Work<Row>& work, std::size_t job_index, const CpuJob<T>& job,
                   std::size_t first_row, std::size_t rows, const Scratch& memory) const {
    constexpr bool kConverts = !std::is_same_v<Row, T>;
    if constexpr (!kConverts) {
      if (!work.loss) {
        tiles_.run(job, work.inputs[job_index].slice(first_row, rows),
                   work.outputs[job_index].slice(first_row, rows), memory.values);
        return 0;
      }
    }
    const ProgramView& program = job.job.program;
    double loss = 0;
    for (std::size_t done = 0; done < rows; done += kWideRows) {
      const Work<Row> part = work.slice(first_row + done, std::min(kWideRows, rows - done));
      const MatrixView<T> outputs{memory.outputs, part.rows(), program.output_count};
      if constexpr (kConverts) {
        const MatrixView<T> inputs{memory.inputs, part.rows(), program.input_count};
        copy_rows(part.inputs[job_index], inputs);
        tiles_.run(job, inputs, outputs, memory.values);
      } else {
        tiles_.run(job, part.inputs[job_index], outputs, memory.values);
      }
      loss += deliver(part, job_index, outputs);
    }
    return loss;
  }

  template <typename Row>
  static double deliver(const Work<Row>& part, std::size_t job, MatrixView<T> outputs) {
    if (!part.loss) {
      copy_rows(outputs, part.outputs[job]);
      return 0;
    }
    double loss = 0;
    for (std::size_t row = 0; row < outputs.rows; ++row) {
      loss += part.loss_of_row(job, row, outputs.row(row));
    }
    return loss;
  }

  std::span<const Member> members_;
  Tuning tuning_;
  CpuTiles<T> tiles_;
  int threads_;
  std::vector<CpuJob<T>> jobs_;
  std::vector<std::vector<T>> blocked_weights_;
  std::size_t widest_rows_ = kWideRows;
  double row_cost_ = 0;  // The mean over the members.
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(std::span<const Member> members, const Options& options) {
  if (members[0].executable().gradient) return make_cpu_gradient_backend(members, options);
  if (run_job_by_job(members)) {
    const auto make = [options](const Member& member, std::shared_ptr<void>& /*shared*/) {
      return make_cpu_backend({&member, 1}, options);
    };
    return make_job_by_job_backend(members, options, {make});
  }
  if (members[0].executable().staged) return make_cpu_stage_backend(members[0], options);
  return make_backend<CpuBackend>(members, options);
}

}  // namespace dagmill
