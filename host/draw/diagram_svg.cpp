#include <algorithm>
#include <utility>

#include "host/draw/diagram.hpp"
#include "host/draw/labels.hpp"
#include "host/draw/layout.hpp"
#include "host/draw/style.hpp"
#include "host/draw/svg.hpp"

namespace dagmill::picture {
namespace {

class Painter {
 public:
  explicit Painter(const Diagram& diagram)
      : diagram_(diagram),
        layout_(diagram),
        svg_(diagram.heading, {layout_.width, layout_.height}) {}

  std::string paint() && {
    paint_column_names();
    paint_lanes();
    paint_links();
    paint_boxes();
    paint_key();
    return std::move(svg_).finish();
  }

 private:
  void paint_column_names() {
    for (std::size_t i = 0; i < layout_.columns.size(); ++i) {
      const auto [left, width] = layout_.columns[i];
      const std::string name = i + 1 == layout_.columns.size() ? "outputs" : "wave " + grouped(i);
      svg_.text({left + width / 2, -14}, i == 0 ? "inputs" : name, {kFaintInk, 11});
    }
  }

  // Where the value of `box` leaves `column`: the box itself, or its lane.
  [[nodiscard]] Point exit(std::size_t box, std::size_t column) const {
    const auto [left, width] = layout_.columns[column];
    return {left + width, layout_.places[box].ys[column - diagram_.boxes[box].column]};
  }

  [[nodiscard]] Point start_of(const Diagram::Link& link) const {
    return exit(link.from, diagram_.boxes[link.to].column - 1);
  }

  void paint_lanes() {
    for (std::size_t box = 0; box < diagram_.boxes.size(); ++box) {
      const std::size_t first = diagram_.boxes[box].column;
      const std::size_t end = first + layout_.places[box].ys.size();
      Path lane(exit(box, first));
      for (std::size_t column = first + 1; column < end; ++column) {
        const Point leaving = exit(box, column);
        lane.glide_to({layout_.columns[column].left, leaving.y}).line_to(leaving);
      }
      if (end > first + 1) svg_.path(lane, kNeutral, 1);
    }
  }

  // Links arrive side by side, in the order of their starts, so that parallel ones can be told
  // apart.
  void paint_links() {
    std::vector<std::vector<const Diagram::Link*>> arrivals(diagram_.boxes.size());
    for (const Diagram::Link& link : diagram_.links) arrivals[link.to].push_back(&link);
    for (std::size_t box = 0; box < arrivals.size(); ++box) {
      std::vector<const Diagram::Link*>& links = arrivals[box];
      std::ranges::stable_sort(links, {}, [this](const auto* link) { return start_of(*link).y; });
      const Layout::Place& place = layout_.places[box];
      const auto count = static_cast<double>(links.size());
      const double step = std::min(6.0, (place.height - 6) / std::max(count, 1.0));
      Point end{layout_.columns[diagram_.boxes[box].column].left,
                place.ys.front() - step * (count - 1) / 2};
      for (const Diagram::Link* const link : links) {
        svg_.path(Path(start_of(*link)).glide_to(end), edge_colour(link->weight),
                  diagram_.line_width(link->weight), link->weight ? rounded(*link->weight) : "");
        svg_.text({end.x - 3, end.y - 6}, link->label, {kInk, 8, "end"});
        end.y += step;
      }
    }
  }

  void paint_boxes() {
    for (std::size_t i = 0; i < diagram_.boxes.size(); ++i) {
      const Diagram::Box& box = diagram_.boxes[i];
      const auto [left, width] = layout_.columns[box.column];
      const double height = layout_.places[i].height;
      const Point middle{left + width / 2, layout_.places[i].ys.front()};
      svg_.box({left, middle.y - height / 2}, {width, height}, box.fill, kFaintInk, box.detail);
      svg_.text({middle.x, middle.y - (box.name.empty() ? 0 : 6)}, box.label, {kInk});
      svg_.text({middle.x, middle.y + 8}, box.name, {kFaintInk, 9});
    }
  }

  void paint_key() {
    const double largest = diagram_.largest_weight;
    if (largest == 0) return;
    for (const double weight : {largest, largest / 4, -largest / 4, -largest}) {
      svg_.key(edge_colour(weight), diagram_.line_width(weight),
               (weight == largest ? "weight " : "") + rounded(weight));
    }
    svg_.key(kNeutral, 1, "value passed on, or weight unknown");
  }

  const Diagram& diagram_;
  Layout layout_;
  Svg svg_;
};

}  // namespace

std::string to_svg(const Diagram& diagram) { return Painter(diagram).paint(); }

}  // namespace dagmill::picture
