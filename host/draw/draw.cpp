#include "dagmill/draw.hpp"

#include <algorithm>

#include "host/draw/diagram.hpp"
#include "host/draw/summary.hpp"
#include "host/graph/message.hpp"
#include "host/io/file.hpp"

namespace dagmill {
namespace {

bool is_small(const picture::Survey& survey, const DrawOptions& options) {
  const Architecture& architecture = survey.architecture();
  return architecture.input_count() + survey.nodes().size() <= options.max_nodes &&
         architecture.output_count() <= options.max_nodes &&
         survey.edge_count() <= options.max_edges;
}

// Zeros and the nodes that compute weights are not drawn, so far more may be stored than is shown.
bool may_be_small(const Architecture& architecture, const DrawOptions& options) {
  constexpr std::uint64_t kStoredForEachShown = 200;
  const std::uint64_t stored =
      std::max<std::uint64_t>(architecture.edge_count(), architecture.value_count());
  return std::max(architecture.input_count(), architecture.output_count()) <= options.max_nodes &&
         stored / kStoredForEachShown <= std::max(options.max_nodes, options.max_edges);
}

template <typename Render>
std::string render_with(const Model& model, const DrawOptions& options, Render render) {
  if (model.architecture().tensor_nodes().empty()) {
    const picture::Survey survey(model);
    return is_small(survey, options) ? render(picture::Diagram(survey))
                                     : render(picture::Summary(survey));
  }
  if (may_be_small(model.architecture(), options)) {
    const Architecture scalars = unroll(model.architecture());
    const Model unrolled =
        model.has_checkpoint() ? Model(scalars, model.checkpoint()) : Model(scalars);
    const picture::Survey survey(unrolled);
    if (is_small(survey, options)) return render(picture::Diagram(survey));
  }
  return render(picture::Summary(model));
}

}  // namespace

std::string to_svg(const Model& model, const DrawOptions& options) {
  return render_with(model, options, [](const auto& content) { return picture::to_svg(content); });
}

std::string to_dot(const Model& model, const DrawOptions& options) {
  return render_with(model, options, [](const auto& content) { return picture::to_dot(content); });
}

void draw(const Model& model, const std::filesystem::path& path, const DrawOptions& options) {
  const std::string extension = io::format_extension(path);
  if (extension != ".svg" && extension != ".dot" && extension != ".gv") {
    refuse(path.string(), ": a picture's name must end in .svg, .dot or .gv");
  }
  io::write_file(path, extension == ".svg" ? to_svg(model, options) : to_dot(model, options));
}

}  // namespace dagmill
