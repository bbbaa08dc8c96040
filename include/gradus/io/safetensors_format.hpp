#pragma once

// A safetensors file: the header's length as 8 bytes, the header as JSON, and then the tensors' bytes with no gaps.

#include <algorithm>
#include <bit>
#include <map>
#include <string>
#include <vector>

#include "gradus/core/layout.hpp"
#include "gradus/io/atomic_file.hpp"
#include "gradus/io/checksum.hpp"
#include "gradus/io/json.hpp"

namespace gradus {

static_assert(std::endian::native == std::endian::little, "stored models and tokens are little-endian");

namespace io {
using Metadata = std::map<std::string, std::string>;
}

namespace detail {

/// A tensor's bytes in row-major order. They may be unaligned.
struct StoredTensor {
  std::string dtype;
  Shape shape;
  std::string_view bytes;
};

struct StoredTensors {
  static constexpr const char* kChecksumKey = "gradus.checksum";

  std::map<std::string, StoredTensor> tensors;
  io::Metadata metadata;

  std::string checksum() const {
    Checksum sum;
    for (const auto& [name, tensor] : tensors) {
      sum.add(name + tensor.dtype + tensor.shape.to_string());
      sum.add(tensor.bytes);
    }
    for (const auto& [key, value] : metadata) {
      if (key == kChecksumKey) continue;
      sum.add(key);
      sum.add(value);
    }
    return sum.to_string();
  }
};

/// 0 for a type that we do not know.
inline Index dtype_bytes(const std::string& dtype) {
  if (dtype == "F64" || dtype == "I64" || dtype == "U64") return 8;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  if (dtype == "F16" || dtype == "BF16" || dtype == "I16" || dtype == "U16") return 2;
  return dtype == "BOOL" || dtype == "I8" || dtype == "U8" ? 1 : 0;
}

inline StoredTensor parse_stored_tensor(const std::string& name, const Json& entry, std::string_view data,
                                        const io::Path& path) {
  const auto dtype = entry.at("dtype").get<std::string>();
  const Json &sizes = entry.at("shape"), &offsets = entry.at("data_offsets");
  if (dtype_bytes(dtype) == 0) reject_file(path, "'{}' has the type {}, which is not supported", name, dtype);
  if (!sizes.is_array() || sizes.size() > kMaxRank) reject_file(path, "'{}' must have at most 8 axes", name);
  Shape shape;
  double elements = 1;
  for (const Json& size : sizes) {
    shape.push_back(json_count(size, "a size", path));
    elements *= static_cast<double>(larger(shape[-1], 1));
  }
  if (elements > 0x1p56) reject_file(path, "'{}' has the impossible shape {}", name, shape);
  const Index start = json_count(offsets.at(0), "an offset", path),
              end = json_count(offsets.at(1), "an offset", path);
  if (end - start != shape.numel() * dtype_bytes(dtype)) {
    reject_file(path, "'{}' is {} of {}, but has {} bytes", name, shape, dtype, end - start);
  }
  if (end > std::ssize(data)) {
    reject_file(path, "the file is truncated or damaged: '{}' ends at byte {} of data that has {}", name, end,
                data.size());
  }
  return {dtype, shape, data.substr(static_cast<std::size_t>(start), static_cast<std::size_t>(end - start))};
}

inline StoredTensors parse_safetensors(std::string_view bytes, const io::Path& path) {
  std::uint64_t header_size = 0;
  if (bytes.size() < sizeof header_size + 2)
    reject_file(path, "the file is truncated: it has {} bytes", bytes.size());
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  bytes.remove_prefix(sizeof header_size);
  if (!bytes.starts_with('{')) reject_file(path, "this is not a safetensors file");
  if (header_size > bytes.size()) {
    reject_file(path, "the file is truncated or damaged: its header needs {} bytes and has {}", header_size,
                bytes.size());
  }
  const std::string_view data = bytes.substr(header_size);
  return with_json(bytes.substr(0, header_size), path, [&](const Json& header) {
    StoredTensors stored;
    std::vector<std::pair<std::ptrdiff_t, std::ptrdiff_t>> spans{{std::ssize(data), 0}};
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") {
        if (!entry.is_null()) entry.get_to(stored.metadata);
        continue;
      }
      const StoredTensor& tensor = stored.tensors[name] = parse_stored_tensor(name, entry, data, path);
      spans.emplace_back(tensor.bytes.data() - data.data(), std::ssize(tensor.bytes));
    }
    std::sort(spans.begin(), spans.end());
    std::ptrdiff_t covered = 0;
    for (const auto& [start, size] : spans) {
      if (start != covered) reject_file(path, "the tensors overlap or leave a gap at byte {} of the data", covered);
      covered += size;
    }
    return stored;
  });
}

inline void write_safetensors(const io::Path& path, const StoredTensors& stored) {
  Json header{{"__metadata__", stored.metadata}};
  std::vector<std::string_view> pieces;
  std::size_t offset = 0;
  for (const Index width : {8, 4, 2, 1}) {  // Widest first, so that every tensor is aligned.
    for (const auto& [name, tensor] : stored.tensors) {
      if (dtype_bytes(tensor.dtype) != width) continue;
      header[name] = {{"dtype", tensor.dtype},
                      {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                      {"data_offsets", {offset, offset + tensor.bytes.size()}}};
      offset += pieces.emplace_back(tensor.bytes).size();
    }
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::exception& error) {
    fail("save", "names and metadata must be UTF-8: {}", json_problem(error));
  }
  const auto size = static_cast<std::uint64_t>(round_up(std::ssize(text), 8));
  text.resize(size, ' ');

  io::AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&size), sizeof size});
  file.write(text);
  for (const std::string_view piece : pieces) file.write(piece);
  file.commit();
}

}  // namespace detail

}  // namespace gradus
