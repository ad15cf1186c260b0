#include "dagmill/model.hpp"

#include <utility>

#include "host/graph/message.hpp"

namespace dagmill {

Model::Model(Architecture architecture) : architecture_(std::move(architecture)) {
  if (architecture_.short_parameter_count() == 0) {
    checkpoint_ = Checkpoint().fitted_to(architecture_);
  }
}

Model::Model(Architecture architecture, const Checkpoint& checkpoint)
    : architecture_(std::move(architecture)), checkpoint_(checkpoint.fitted_to(architecture_)) {}

const Checkpoint& Model::checkpoint() const {
  if (!checkpoint_) {
    refuse("the architecture has ", architecture_.parameter_count(),
           " parameters, but no checkpoint gives their values; supply one");
  }
  return *checkpoint_;
}

}  // namespace dagmill
