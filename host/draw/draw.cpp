#include "dagmill/draw.hpp"

#include "host/draw/diagram.hpp"
#include "host/draw/summary.hpp"
#include "host/graph/message.hpp"
#include "host/io/file.hpp"

namespace dagmill {
namespace {

template <typename Render>
std::string render_with(const Model& model, const DrawOptions& options, Render render) {
  const Architecture scalars = unroll(model.architecture());
  const Model unrolled =
      model.has_checkpoint() ? Model(scalars, model.checkpoint()) : Model(scalars);
  const picture::Survey survey(unrolled);
  const bool is_small = model.input_count() + survey.nodes().size() <= options.max_nodes &&
                        model.output_count() <= options.max_nodes &&
                        survey.edge_count() <= options.max_edges;
  return is_small ? render(picture::Diagram(survey)) : render(picture::Summary(survey));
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
