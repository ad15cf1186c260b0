#include "dagmill/reference.hpp"
#include "host/graph/message.hpp"
#include "host/runtime/backend.hpp"

namespace dagmill {
namespace {

template <typename T>
class ReferenceBackend final : public BackendOf<ReferenceBackend<T>> {
 public:
  ReferenceBackend(std::span<const Member> members, const Options& /*options*/)
      : members_(members) {}

  template <typename Row>
  void run_work(const Work<Row>& work) const {
    constexpr std::size_t kRowsBetweenPolls = 256;
    for (std::size_t job = 0; job < work.jobs(); ++job) {
      if (!work.is_active(job)) continue;
      Model model = members_[work.member_of(job)].model;
      if (work.checkpoints) {
        const std::span<const Row> theta = work.checkpoints->row(job);
        model = Model(model.architecture(),
                      Checkpoint(std::vector<double>(theta.begin(), theta.end())));
      }
      for (std::size_t row = 0; row < work.rows(); row += kRowsBetweenPolls) {
        if (work.call->poll) work.call->poll();
        run_job(model, work.slice(row, std::min(kRowsBetweenPolls, work.rows() - row)), job);
      }
    }
  }

  [[nodiscard]] std::string describe(std::size_t /*rows*/) const override {
    return "reference: node by node";
  }

 private:
  template <typename Row>
  static void run_job(const Model& model, const Work<Row>& work, std::size_t job) {
    const Matrix<T> inputs(work.inputs[job]);
    Matrix<T> outputs(work.rows(), model.output_count());
    evaluate_reference(model, inputs.view(), outputs.view());
    if (!work.loss) return copy_rows(outputs.view(), work.outputs[job]);
    for (std::size_t row = 0; row < work.rows(); ++row) {
      work.loss_sums[job] += work.loss_of_row(job, row, outputs.view().row(row));
    }
  }

  std::span<const Member> members_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(std::span<const Member> members,
                                                const Options& options) {
  return make_backend<ReferenceBackend>(members, options);
}

}  // namespace dagmill
