#include "dagmill/io.hpp"
#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/io/file.hpp"
#include "host/io/in_file.hpp"
#include "host/io/models/architecture_binary.hpp"
#include "host/io/models/architecture_json.hpp"
#include "host/io/models/checkpoint_formats.hpp"
#include "host/io/text.hpp"

namespace dagmill {
namespace {

namespace fs = std::filesystem;

std::string encode(const Architecture& architecture, const std::string& extension) {
  if (extension == ".json") return io::write_json_architecture(architecture);
  if (extension == ".dagmill" || extension == ".safetensors") return to_bytes(architecture);
  refuse("an architecture's name must end in .json, or in .dagmill or .safetensors for binary");
}

std::string encode(const Checkpoint& checkpoint, const std::string& extension) {
  if (extension == ".safetensors") return to_bytes(checkpoint);
  if (extension == ".json") return io::write_json_checkpoint(checkpoint);
  if (extension == ".npy") return io::write_npy_checkpoint(checkpoint);
  refuse("a checkpoint's name must end in .safetensors, .json or .npy");
}

// Nothing is written that dagmill would then refuse to read.
template <typename Content>
std::string file_content(const Content& content, const fs::path& path) {
  return io::in_file(path.string(), [&] {
    std::string bytes = encode(content, io::format_extension(path));
    const bool is_packed = io::lower_case(path.extension().string()) == ".gz";
    const std::uint64_t limit = is_packed ? limits::kUnpackedBytes : limits::kFileBytes;
    if (bytes.size() > limit) {
      refuse("the file would hold ", bytes.size(), " bytes; the limit is ", limit,
             is_packed ? " for a gzipped file" : "");
    }
    return bytes;
  });
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(a, error), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(b, error), error);
}

}  // namespace

void save(const Architecture& architecture, const fs::path& path) {
  io::write_file(path, file_content(architecture, path));
}

void save(const Checkpoint& checkpoint, const fs::path& path) {
  io::write_file(path, file_content(checkpoint, path));
}

void rehearse_save(const Checkpoint& checkpoint, const fs::path& path) {
  io::OutputFile::rehearse(path, file_content(checkpoint, path));
}

void save(const Model& model, const fs::path& architecture_path, const fs::path& checkpoint_path) {
  if (is_same_file(architecture_path, checkpoint_path)) {
    refuse(checkpoint_path.string(), ": the architecture and the checkpoint need a file each");
  }
  io::OutputFile architecture(architecture_path);
  io::OutputFile checkpoint(checkpoint_path);
  checkpoint.write(file_content(model.checkpoint(), checkpoint_path));
  architecture.write(file_content(model.architecture(), architecture_path));
  io::OutputFile::commit_together({&architecture, &checkpoint});
}

std::string to_bytes(const Architecture& architecture) {
  return io::write_binary_architecture(architecture);
}

std::string to_bytes(const Checkpoint& checkpoint) {
  return io::write_safetensors_checkpoint(checkpoint);
}

}  // namespace dagmill
