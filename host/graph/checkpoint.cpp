#include "dagmill/checkpoint.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "host/graph/built_in.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

constexpr const char* kMisfit = "the checkpoint does not fit the architecture:";

void check_built_in(std::string_view key, const std::string& wanted, const std::string& given) {
  if (wanted == given) return;
  refuse(kMisfit, " it was made with another ", key.substr(built_in::kPrefix.size()),
         ", which is part of the architecture. Load the file that the checkpoint comes from");
}

// A nested list cannot spell the later extents of an empty tensor, so empty tensors are all alike.
bool same_shape(const Shape& a, const Shape& b) {
  return a == b || (element_count(a) == 0 && element_count(b) == 0);
}

// Gathers θ from named tensors, and lists all that does not match.
class Gatherer {
 public:
  Gatherer(const Checkpoint& checkpoint, const Architecture& architecture)
      : checkpoint_(checkpoint), architecture_(architecture) {
    std::span<const double> rest = checkpoint.values();
    for (const TensorInfo& tensor : checkpoint.tensors()) {
      const std::size_t count = element_count(tensor.shape);
      stored_.emplace(tensor.name, Stored{&tensor.shape, rest.first(count)});
      rest = rest.subspan(count);
    }
  }

  std::vector<double> gather() && {
    theta_.reserve(architecture_.parameter_count());
    for (const Parameter& parameter : architecture_.parameters()) append(parameter);
    for (const TensorInfo& tensor : checkpoint_.tensors()) check_use(tensor);
    if (!faults_.empty()) refuse(kMisfit, faults_.substr(1));
    return std::move(theta_);
  }

 private:
  struct Stored {
    const Shape* shape;
    std::span<const double> values;
    bool is_used = false;
  };

  void append(const Parameter& parameter) {
    const std::string& name = parameter.name;
    if (stored_.contains(name)) {
      append(take(name, parameter.shape));
    } else if (stored_.contains(name + "_orig") && stored_.contains(name + "_mask")) {
      const std::span<const double> weights = take(name + "_orig", parameter.shape);
      const std::span<const double> mask = take(name + "_mask", parameter.shape);
      for (std::size_t i = 0; i < std::min(weights.size(), mask.size()); ++i) {
        theta_.push_back(weights[i] * mask[i]);
      }
    } else if (!parameter.defaults.empty()) {
      append(parameter.defaults);
    } else {
      faults_ += concat("; '", name, "' ", to_string(parameter.shape), " is missing");
    }
  }

  void append(std::span<const double> values) {
    theta_.insert(theta_.end(), values.begin(), values.end());
  }

  std::span<const double> take(const std::string& name, const Shape& shape) {
    Stored& stored = stored_.at(name);
    stored.is_used = true;
    if (!same_shape(*stored.shape, shape)) {
      faults_ += concat("; '", name, "' has the shape ", to_string(*stored.shape), ", not ",
                        to_string(shape));
    }
    return stored.values;
  }

  void check_use(const TensorInfo& tensor) {
    const Stored& stored = stored_.at(tensor.name);
    const Metadata& metadata = architecture_.description().metadata;
    if (const auto entry = metadata.find(built_in::key(tensor.name, tensor.shape));
        entry != metadata.end()) {
      check_built_in(entry->first, entry->second, built_in::digest(stored.values));
    } else if (!stored.is_used && !tensor.name.ends_with("num_batches_tracked")) {
      faults_ += concat("; '", tensor.name, "' is surplus");
    }
  }

  const Checkpoint& checkpoint_;
  const Architecture& architecture_;
  std::unordered_map<std::string_view, Stored> stored_;
  std::vector<double> theta_;
  std::string faults_;
};

std::vector<double> completed(std::span<const double> values, const Architecture& architecture) {
  if (values.size() != architecture.short_parameter_count()) {
    refuse(kMisfit, " it has ", values.size(), " values for ", architecture.parameter_count(),
           " parameters");
  }
  std::vector<double> theta;
  theta.reserve(architecture.parameter_count());
  theta.assign(values.begin(), values.end());
  for (const Parameter& parameter : architecture.optional_parameters()) {
    theta.insert(theta.end(), parameter.defaults.begin(), parameter.defaults.end());
  }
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
  const Metadata& known = architecture.description().metadata;
  for (const auto& [key, digest] : metadata_) {
    const auto entry = key.starts_with(built_in::kPrefix) ? known.find(key) : known.end();
    if (entry != known.end()) check_built_in(key, entry->second, digest);
  }

  std::vector<TensorInfo> wanted;
  wanted.reserve(architecture.parameters().size());
  for (const Parameter& parameter : architecture.parameters()) {
    wanted.push_back({parameter.name, parameter.shape});
  }

  Checkpoint fitted = *this;
  if (tensors_.empty() && !values_->empty()) {
    if (values_->size() != architecture.parameter_count()) {
      fitted.values_ =
          std::make_shared<const std::vector<double>>(completed(*values_, architecture));
    }
  } else if (tensors_ != wanted && !(tensors_.empty() && architecture.parameter_count() == 0)) {
    fitted.values_ =
        std::make_shared<const std::vector<double>>(Gatherer(*this, architecture).gather());
  }
  fitted.tensors_ = std::move(wanted);
  return fitted;
}

}  // namespace dagmill
