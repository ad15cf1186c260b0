#include "host/io/models/ordering.hpp"

#include "host/graph/message.hpp"

namespace dagmill::io {

void refuse_cycle(std::span<const std::uint32_t> cycle, const NodeNamer& name_of) {
  constexpr std::size_t kShown = 20;
  std::string route;
  for (const std::uint32_t node : cycle.first(std::min(cycle.size(), kShown))) {
    route += name_of(node) + " -> ";
  }
  if (cycle.size() > kShown) route += concat("(", cycle.size() - kShown, " more) -> ");
  refuse("nodes ", route, name_of(cycle.front()), " form a cycle. Only feed-forward networks can ",
         "be evaluated; remove one of these edges");
}

}  // namespace dagmill::io
