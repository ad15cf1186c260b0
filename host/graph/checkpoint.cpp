#include "dagmill/checkpoint.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "host/graph/message.hpp"

namespace dagmill {
namespace {

// A nested list cannot spell the later extents of an empty tensor, so empty tensors are all alike.
bool same_shape(const Shape& a, const Shape& b) {
  return a == b || (element_count(a) == 0 && element_count(b) == 0);
}

// Gathers the tensors of `checkpoint` in the order of `wanted`, or lists all that does not match.
std::vector<double> reorder(const Checkpoint& checkpoint, std::span<const TensorInfo> wanted) {
  struct Stored {
    const Shape* shape;
    std::span<const double> values;
  };
  std::unordered_map<std::string_view, Stored> unused;
  std::span<const double> rest = checkpoint.values();
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    const std::size_t count = element_count(tensor.shape);
    unused.emplace(tensor.name, Stored{&tensor.shape, rest.first(count)});
    rest = rest.subspan(count);
  }

  std::vector<double> theta;
  theta.reserve(checkpoint.values().size());
  std::string faults;
  for (const auto& [name, shape] : wanted) {
    const auto entry = unused.extract(name);
    if (!entry) {
      faults += concat("; '", name, "' ", to_string(shape), " is missing");
    } else if (const Stored& stored = entry.mapped(); !same_shape(*stored.shape, shape)) {
      faults += concat("; '", name, "' has the shape ", to_string(*stored.shape), ", not ",
                       to_string(shape));
    } else {
      theta.insert(theta.end(), stored.values.begin(), stored.values.end());
    }
  }
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    if (unused.contains(tensor.name)) faults += concat("; '", tensor.name, "' is surplus");
  }
  if (!faults.empty()) refuse("the checkpoint does not fit the architecture:", faults.substr(1));
  return theta;
}

}  // namespace

Checkpoint::Checkpoint() : Checkpoint(std::vector<double>{}) {}

Checkpoint::Checkpoint(std::vector<double> theta, Metadata metadata)
    : values_(std::make_shared<const std::vector<double>>(std::move(theta))),
      metadata_(std::move(metadata)) {}

Checkpoint::Checkpoint(std::vector<TensorInfo> tensors, std::vector<double> values,
                       Metadata metadata)
    : Checkpoint(std::move(values), std::move(metadata)) {
  tensors_ = std::move(tensors);
  std::unordered_set<std::string_view> names(tensors_.size());
  std::size_t count = 0;
  for (const TensorInfo& tensor : tensors_) {
    if (!names.insert(tensor.name).second) {
      refuse("the checkpoint has two tensors called '", tensor.name, "'");
    }
    count += element_count(tensor.shape);
  }
  if (count != values_->size()) {
    refuse("the checkpoint's tensors hold ", count, " values, but ", values_->size(), " are given");
  }
}

Checkpoint Checkpoint::fitted_to(const Architecture& architecture) const {
  std::vector<TensorInfo> wanted;
  wanted.reserve(architecture.parameters().size());
  for (const Parameter& parameter : architecture.parameters()) {
    wanted.push_back({parameter.name, parameter.shape});
  }

  Checkpoint fitted = *this;
  if (tensors_.empty() && !values_->empty()) {
    if (values_->size() != architecture.parameter_count()) {
      refuse("the checkpoint does not fit the architecture: it has ", values_->size(),
             " values for ", architecture.parameter_count(), " parameters");
    }
  } else if (tensors_ != wanted && !(tensors_.empty() && architecture.parameter_count() == 0)) {
    fitted.values_ = std::make_shared<const std::vector<double>>(reorder(*this, wanted));
  }
  fitted.tensors_ = std::move(wanted);
  return fitted;
}

}  // namespace dagmill
