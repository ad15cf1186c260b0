#pragma once

#include <functional>

#include "host/runtime/backend.hpp"

namespace dagmill {

/// What one device supplies.
struct OneJobDevice {
  /// A back end for one member with weights. Members of one executable get the same `shared`.
  std::function<std::unique_ptr<Backend>(const Member&, std::shared_ptr<void>& shared)> make;
  /// Copies bytes of the device's memory to the host, after the work that is on a call's stream.
  std::function<void(void* to, const void* from, std::size_t bytes, const Call&)> fetch{};
};

/// Whether members have to run one after another, since some have stages. One such job fills a
/// device by itself.
bool run_job_by_job(std::span<const Member> members);

/// Gives each member a back end of its own or, for many checkpoints, binds each in turn.
std::unique_ptr<Backend> make_job_by_job_backend(std::span<const Member> members,
                                                 const Options& options, OneJobDevice device);

}  // namespace dagmill
