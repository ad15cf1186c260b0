#include "host/draw/layout.hpp"

#include <algorithm>
#include <limits>

#include "host/draw/labels.hpp"

namespace dagmill::picture {
namespace {

constexpr double kLabelCharacter = 7;  // Pixels, generously, in the fonts that the SVG asks for.
constexpr double kNameCharacter = 5.6;
constexpr double kBoxPadding = 18;
constexpr double kBoxGap = 12;
constexpr double kLaneGap = 7;
constexpr int kOrderingSweeps = 12;
constexpr int kSettlingSweeps = 40;

// A box, or a lane where it passes one column.
struct Item {
  struct Tie {
    std::size_t item;
    double strength;
  };

  double room = 0;  // Its height and the gap around it.
  double y = 0;
  double wish = 0;
  std::vector<Tie> ties;  // To the columns on either side.
};

// Each item moves to the mean of those that it is tied to, as nearly as the others leave room.
class Relaxation {
 public:
  explicit Relaxation(std::size_t columns) : columns_(columns) {}

  std::size_t add(std::size_t column, double room) {
    columns_[column].push_back(items_.size());
    items_.push_back({room});
    return items_.size() - 1;
  }

  void tie(std::size_t a, std::size_t b, double strength) {
    items_[a].ties.push_back({b, strength});
    items_[b].ties.push_back({a, strength});
  }

  // The first and last columns, which are the inputs and outputs, keep their order.
  void run() {
    for (const std::vector<std::size_t>& column : columns_) pack(column);
    const std::size_t last = columns_.size() - 1;
    for (int sweep = 0; sweep < kOrderingSweeps + kSettlingSweeps; ++sweep) {
      for (std::size_t step = 0; step <= last; ++step) {
        const std::size_t index = sweep % 2 == 0 ? step : last - step;
        const bool is_ordering = sweep < kOrderingSweeps;
        if (is_ordering && (index == 0 || index == last)) continue;
        std::vector<std::size_t>& column = columns_[index];
        for (const std::size_t item : column) items_[item].wish = wish_of(items_[item]);
        if (is_ordering) {
          std::ranges::stable_sort(column, {}, [this](std::size_t i) { return items_[i].wish; });
        }
        pack(column);
      }
    }
  }

  [[nodiscard]] const std::vector<Item>& items() const { return items_; }

 private:
  [[nodiscard]] double wish_of(const Item& item) const {
    double sum = 0;
    double strength = 0;
    for (const Item::Tie& tie : item.ties) {
      sum += tie.strength * items_[tie.item].y;
      strength += tie.strength;
    }
    return strength > 0 ? sum / strength : item.y;
  }

  // The positions nearest to the wishes that keep the order and the room. Less the room above
  // each item, that is an isotonic regression, which pooling adjacent violators solves.
  void pack(const std::vector<std::size_t>& column) {
    struct Pool {
      double sum;
      std::size_t count;
      [[nodiscard]] double mean() const { return sum / static_cast<double>(count); }
    };
    std::vector<Pool> pools;
    double above = 0;
    for (const std::size_t index : column) {
      Item& item = items_[index];
      item.y = above + item.room / 2;
      above += item.room;
      Pool pool{item.wish - item.y, 1};
      for (; !pools.empty() && pools.back().mean() > pool.mean(); pools.pop_back()) {
        pool = {pool.sum + pools.back().sum, pool.count + pools.back().count};
      }
      pools.push_back(pool);
    }
    auto next = column.begin();
    for (const Pool& pool : pools) {
      for (std::size_t i = 0; i < pool.count; ++i) items_[*next++].y += pool.mean();
    }
  }

  std::vector<Item> items_;
  std::vector<std::vector<std::size_t>> columns_;
};

void place_columns(const Diagram& diagram, Layout& layout) {
  layout.columns.resize(diagram.column_count);
  for (const Diagram::Box& box : diagram.boxes) {
    const double text = std::max(static_cast<double>(length_of(box.label)) * kLabelCharacter,
                                 static_cast<double>(length_of(box.name)) * kNameCharacter);
    double& width = layout.columns[box.column].width;
    width = std::max(width, text + kBoxPadding);
  }
  // The more links end at a column, the more space they get before it.
  std::vector<double> arrivals(diagram.column_count);
  for (const Diagram::Link& link : diagram.links) ++arrivals[diagram.boxes[link.to].column];
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    if (i > 0) layout.width += std::min(48 + 2.5 * arrivals[i], 260.0);
    layout.columns[i].left = layout.width;
    layout.width += layout.columns[i].width;
  }
}

}  // namespace

Layout::Layout(const Diagram& diagram) {
  constexpr double kLaneStiffness = 4;
  constexpr double kOutputPull = 100;  // Lines up the last nodes with their outputs.
  place_columns(diagram, *this);

  Relaxation relaxation(diagram.column_count);
  std::vector<std::vector<std::size_t>> tracks;  // By box: its item, and then its lane's.
  for (const Diagram::Box& box : diagram.boxes) {
    places.push_back({box.name.empty() ? 20.0 : 31.0});
    tracks.push_back({relaxation.add(box.column, places.back().height + kBoxGap)});
  }
  for (const Diagram::Link& link : diagram.links) {
    std::vector<std::size_t>& track = tracks[link.from];
    const std::size_t first = diagram.boxes[link.from].column;
    const std::size_t length = diagram.boxes[link.to].column - first;
    while (track.size() < length) {
      const std::size_t item = relaxation.add(first + track.size(), kLaneGap);
      relaxation.tie(track.back(), item, track.size() == 1 ? 1 : kLaneStiffness);
      track.push_back(item);
    }
    const bool is_output = first + length + 1 == diagram.column_count;
    relaxation.tie(track[length - 1], tracks[link.to].front(), is_output ? kOutputPull : 1);
  }
  relaxation.run();

  const std::vector<Item>& items = relaxation.items();
  double top = std::numeric_limits<double>::infinity();
  for (const Item& item : items) top = std::min(top, item.y - item.room / 2);
  for (const Item& item : items) height = std::max(height, item.y + item.room / 2 - top);
  for (std::size_t box = 0; box < tracks.size(); ++box) {
    for (const std::size_t item : tracks[box]) places[box].ys.push_back(items[item].y - top);
  }
}

}  // namespace dagmill::picture
