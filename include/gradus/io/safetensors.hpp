#pragma once

// Tensors, modules and optimisers in safetensors files.

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "gradus/io/half.hpp"
#include "gradus/io/safetensors_format.hpp"
#include "gradus/nn/parameter.hpp"
#include "gradus/ops/cast.hpp"

namespace gradus {

namespace detail {

template <Element T>
constexpr const char* stored_dtype() {
  if (std::same_as<T, float>) return "F32";
  if (std::same_as<T, double>) return "F64";
  if (std::same_as<T, bf16>) return "BF16";
  if (std::same_as<T, bool>) return "BOOL";
  return sizeof(T) == 4 ? "I32" : "I64";
}

template <class Stored, Element T, std::invocable<Stored> Convert>
void convert_stored(std::string_view bytes, T* target, Convert convert) {
  for (std::size_t i = 0; i < bytes.size() / sizeof(Stored); ++i) {
    Stored value;
    std::memcpy(static_cast<void*>(&value), bytes.data() + i * sizeof value, sizeof value);
    target[i] = static_cast<T>(convert(value));
  }
}

/// From [rows, columns] to [columns, rows], in tiles that use whole cache lines on both sides.
template <Element T>
void transpose_stored(const char* bytes, Index rows, Index columns, T* target) {
  constexpr Index kTile = 64;
  cpu::parallel_for(ceil_div(rows, kTile), [&](Index band) {
    const Index first = band * kTile, height = smaller(kTile, rows - first);
    for (Index left = 0; left < columns; left += kTile) {
      const Index width = smaller(kTile, columns - left);
      T tile[kTile][kTile];
      for (Index i = 0; i < height; ++i) {
        const char* row = bytes + ((first + i) * columns + left) * Index{sizeof(T)};
        std::memcpy(static_cast<void*>(tile[i]), row, static_cast<std::size_t>(width) * sizeof(T));
      }
      for (Index j = 0; j < width; ++j) {
        for (Index i = 0; i < height; ++i) target[(left + j) * rows + first + i] = tile[i][j];
      }
    }
  });
}

}  // namespace detail

namespace io {

/// An open safetensors file. A floating type reads as any other, and so does an integer type.
class Safetensors {
 public:
  explicit Safetensors(const Path& path) : file_(std::make_shared<detail::MappedFile>(path)) {
    file_->reject_lfs_pointer();
    stored_ = detail::parse_safetensors(file_->bytes(), path);
  }

  const Path& path() const { return file_->path(); }
  const Metadata& metadata() const& { return stored_.metadata; }
  bool contains(const std::string& name) const { return stored_.tensors.contains(name); }
  const Shape& shape(const std::string& name) const& { return find(name).shape; }

  // Copies, since a reference into a temporary would dangle.
  Metadata metadata() const&& { return metadata(); }
  Shape shape(const std::string& name) const&& { return shape(name); }

  /// As the format spells it: "F32", "BF16" and so on.
  std::string dtype(const std::string& name) const { return find(name).dtype; }

  /// Valid while the file is open.
  std::string_view stored_bytes(const std::string& name) const { return find(name).bytes; }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(stored_.tensors.size());
    for (const auto& entry : stored_.tensors) all.push_back(entry.first);
    return all;
  }

  template <Element T = float, Device D = Cpu>
  Tensor<T, D> read(const std::string& name) const {
    const auto tensor = Tensor<T, D>::empty(shape(name));
    read_into(name, tensor);
    return tensor;
  }

  /// Throws unless `read_into` would succeed.
  template <Element T, Device D>
  void check_fits(const std::string& name, const Tensor<T, D>& target) const {
    const detail::StoredTensor& stored = find(name);
    const bool is_floating = stored.dtype.starts_with('F') || stored.dtype == "BF16";
    const bool is_integer = stored.dtype == "I64" || stored.dtype == "I32" || stored.dtype == "BOOL";
    if (stored.shape == target.shape() && (Floating<T> ? is_floating : is_integer)) return;
    detail::reject_file(path(), "'{}' must be {} of {}; got {} of {}", name, target.shape(),
                        detail::stored_dtype<T>(), stored.shape, stored.dtype);
  }

  template <Element T, Device D>
  void read_into(const std::string& name, const Tensor<T, D>& target) const {
    check_fits(name, target);
    const detail::StoredTensor& stored = find(name);
    Tensor<T> host;
    const char* bytes = stored.bytes.data();
    if (stored.dtype != detail::stored_dtype<T>() || stored.dtype == "BOOL") {
      host = converted<T>(stored);
      bytes = reinterpret_cast<const char*>(host.data());
    }
    if (target.is_contiguous()) {
      D::upload(target.mutable_data(), bytes, target.numel() * Index{sizeof(T)});
    } else if (D::kIsHost && target.rank() == 2 && target.detach().transpose().is_contiguous()) {
      detail::transpose_stored(bytes, target.size(0), target.size(1), target.mutable_data());
    } else {
      const auto values = Tensor<T, D>::empty(target.shape());
      D::upload(values.mutable_data(), bytes, values.numel() * Index{sizeof(T)});
      target.detach().copy_(values);
    }
    file_->release_pages();
  }

  /// Throws if the file has changed since it was saved with a checksum.
  void verify_checksum() const {
    const auto expected = metadata().find(detail::StoredTensors::kChecksumKey);
    if (expected == metadata().end() || expected->second != stored_.checksum()) {
      detail::reject_file(path(), "the file is damaged: its checksum is missing or does not match");
    }
  }

  /// The same, but a file that another program wrote has no checksum, and passes.
  void verify_checksum_if_any() const {
    const auto expected = metadata().find(detail::StoredTensors::kChecksumKey);
    if (expected == metadata().end()) return;
    if (expected->second != stored_.checksum()) {
      detail::reject_file(
          path(), "the file is damaged: its checksum does not match. If you edited it, remove {} from its metadata",
          expected->first);
    }
    file_->release_pages();
  }

 private:
  const detail::StoredTensor& find(const std::string& name) const {
    const auto found = stored_.tensors.find(name);
    if (found == stored_.tensors.end()) detail::reject_file(path(), "there is no tensor called '{}'", name);
    return found->second;
  }

  template <Element T>
  static Tensor<T> converted(const detail::StoredTensor& stored) {
    using detail::convert_stored;
    const auto values = Tensor<T>::empty(stored.shape);
    T* const target = values.mutable_data();
    const auto widen = [](auto value) { return static_cast<Wide<T>>(value); };
    if constexpr (Floating<T>) {
      if (stored.dtype == "F64") convert_stored<double>(stored.bytes, target, widen);
      if (stored.dtype == "F32") convert_stored<float>(stored.bytes, target, widen);
      if (stored.dtype == "BF16") convert_stored<bf16>(stored.bytes, target, widen);
      if (stored.dtype == "F16") convert_stored<std::uint16_t>(stored.bytes, target, detail::half_to_float);
    } else {
      if (stored.dtype == "I64") convert_stored<Index>(stored.bytes, target, widen);
      if (stored.dtype == "I32") convert_stored<std::int32_t>(stored.bytes, target, widen);
      if (stored.dtype == "BOOL") convert_stored<std::uint8_t>(stored.bytes, target, widen);
    }
    return values;
  }

  std::shared_ptr<detail::MappedFile> file_;
  detail::StoredTensors stored_;
};

/// Gathers tensors for one file. It may keep them in place of copies, so they must not change before `save`.
class SafetensorsWriter {
 public:
  template <Element T, Device D>
  void add(const std::string& name, const Tensor<T, D>& tensor) {
    require(name != "__metadata__" && !stored_.tensors.contains(name), "save", "the name '{}' is taken", name);
    const auto host = std::make_shared<Tensor<T>>(detail::dense(to_device<Cpu>(tensor.detach())));
    const std::string_view bytes(reinterpret_cast<const char*>(host->data()), host->span().size_bytes());
    stored_.tensors[name] = {detail::stored_dtype<T>(), host->shape(), bytes};
    owners_.push_back(host);
  }

  /// Rounds to "F64", "F32", "BF16" or "F16".
  template <std::floating_point P, Device D>
  void add(const std::string& name, const Tensor<P, D>& tensor, const std::string& dtype) {
    if (dtype == detail::stored_dtype<P>()) return add(name, tensor);
    require(name != "__metadata__" && !stored_.tensors.contains(name), "save", "the name '{}' is taken", name);
    const auto host = detail::dense(to_device<Cpu>(tensor.detach()));
    const auto store = [&]<class Stored>(Stored (*round)(P)) {
      const auto values = std::make_shared<std::vector<Stored>>(host.span().size());
      std::ranges::transform(host.span(), values->begin(), round);
      const std::string_view bytes(reinterpret_cast<const char*>(values->data()), values->size() * sizeof(Stored));
      stored_.tensors[name] = {dtype, host.shape(), bytes};
      owners_.push_back(values);
    };
    if (dtype == "F64") return store(+[](P value) { return static_cast<double>(value); });
    if (dtype == "F32") return store(+[](P value) { return static_cast<float>(value); });
    if (dtype == "BF16") return store(+[](P value) { return bf16(static_cast<float>(value)); });
    require(dtype == "F16", "save", "the type must be F64, F32, BF16 or F16; got '{}'", dtype);
    require(std::ranges::none_of(host.span(), [](P value) { return std::abs(value) >= 65520; }), "save",
            "'{}' has values too large for F16; save it as BF16 or F32", name);
    store(+[](P value) { return detail::float_to_half(static_cast<float>(value)); });
  }

  template <std::floating_point P, Device D>
  void add(const nn::State<P, D>& state) {
    for (const auto& entry : state) std::visit([&](const auto& tensor) { add(entry.name, tensor); }, entry.value);
  }

  /// Writes the file atomically.
  void save(const Path& path, Metadata metadata = {}) {
    stored_.metadata = std::move(metadata);
    stored_.metadata.emplace("format", "pt");  // transformers refuses a file without it.
    stored_.metadata[detail::StoredTensors::kChecksumKey] = stored_.checksum();
    detail::write_safetensors(path, stored_);
  }

 private:
  detail::StoredTensors stored_;
  std::vector<std::shared_ptr<const void>> owners_;
};

struct LoadOptions {
  bool strict = true;  ///< If false, names that only one side has are left out. Shapes must still match.
};

/// The names that `strict = false` left out.
struct LoadResult {
  std::vector<std::string> missing_keys{};     ///< Not in the file
  std::vector<std::string> unexpected_keys{};  ///< Only in the file
};

/// Sets every entry of `state`. The file must hold exactly those; otherwise nothing changes.
template <std::floating_point P, Device D>
LoadResult load_state(const Safetensors& file, const nn::State<P, D>& state, LoadOptions options = {}) {
  LoadResult result;
  std::set<std::string> wanted;
  for (const auto& entry : state) {
    if (!options.strict && !file.contains(entry.name)) {
      result.missing_keys.push_back(entry.name);
      continue;
    }
    std::visit([&](const auto& tensor) { file.check_fits(entry.name, tensor); }, entry.value);
    wanted.insert(entry.name);
  }
  for (const std::string& name : file.names()) {
    if (wanted.contains(name)) continue;
    if (options.strict) detail::reject_file(file.path(), "there is no place for the tensor '{}'", name);
    result.unexpected_keys.push_back(name);
  }
  for (const auto& entry : state) {
    if (wanted.contains(entry.name))
      std::visit([&](const auto& tensor) { file.read_into(entry.name, tensor); }, entry.value);
  }
  return result;
}

/// A module or an optimiser.
template <class Owner>
concept Stateful = requires(const Owner& owner, SafetensorsWriter writer) { writer.add(owner.state()); };

void save(const Stateful auto& owner, const Path& path, const Metadata& metadata = {}) {
  SafetensorsWriter writer;
  writer.add(owner.state());
  writer.save(path, metadata);
}

LoadResult load(const Stateful auto& owner, const Path& path, LoadOptions options = {}) {
  const Safetensors file(path);
  file.verify_checksum_if_any();
  return load_state(file, owner.state(), options);
}

}  // namespace io

}  // namespace gradus
