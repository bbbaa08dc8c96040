#pragma once

// One tensor in NumPy's .npy format. It needs no library beyond the engine's.

#include <algorithm>
#include <charconv>
#include <string>

#include "gradus/io/atomic_file.hpp"
#include "gradus/io/half.hpp"
#include "gradus/ops/cast.hpp"

namespace gradus {
namespace detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class NpyFile {
 public:
  explicit NpyFile(const io::Path& path) : file_(path) {
    file_.reject_lfs_pointer();
    const std::string_view all = file_.bytes();
    expect(!all.starts_with("PK"), "it is a .npz archive; unzip it, and read one of its .npy files");
    expect(all.starts_with(kNpyMagic) && all.size() >= 12, "it is not a .npy file");
    expect(all[6] >= 1 && all[6] <= 3, "its version of the .npy format is unknown");
    std::uint32_t length = 0;
    const std::size_t start = all[6] == 1 ? 10 : 12;
    std::memcpy(&length, all.data() + 8, start - 8);
    expect(length <= all.size() - start, "the file ends inside its header");
    header_ = all.substr(start, length);
    bytes = all.substr(start + length);

    is_column_major = value_of("fortran_order").starts_with("True");
    read_shape(value_of("shape"));
    const std::string_view quoted = value_of("descr");
    type = quoted.substr(1, quoted.find(quoted[0], 1) - 1);
    expect(quoted[0] != '[' && type.size() == 3 &&
               std::string_view("<>|=").find(type[0]) != std::string_view::npos &&
               std::string_view(" f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 b1").find(" " + type.substr(1)) !=
                   std::string_view::npos,
           "its elements must be floats, integers or bools");
    const Index needed = checked_numel("npy", shape) * (type[2] - '0');
    if (needed != std::ssize(bytes))
      reject_file(path, "{} of '{}' needs {} bytes; got {}", shape, type, needed, bytes.size());
  }

  void expect(bool condition, const char* reason) const {
    if (!condition) reject_file(file_.path(), "{}", reason);
  }

  /// `convert` gets each element as Stored, in the file's order.
  template <class Stored, Element T, std::invocable<Stored> Convert>
  void read_if(std::string_view code, T* target, Convert convert) const {
    for (std::size_t i = 0; type.substr(1) == code && i < bytes.size() / sizeof(Stored); ++i) {
      std::array<char, sizeof(Stored)> raw{};
      std::memcpy(raw.data(), bytes.data() + i * raw.size(), raw.size());
      if (type[0] == '>') std::ranges::reverse(raw);
      const auto value = convert(std::bit_cast<Stored>(raw));
      if (!can_hold<T>(value)) reject_file(file_.path(), "{} does not fit in {}", value, type_name<T>());
      target[i] = static_cast<T>(static_cast<std::conditional_t<Floating<T>, Wide<T>, T>>(value));
    }
  }

  std::string type;
  Shape shape;
  bool is_column_major = false;
  std::string_view bytes;

 private:
  /// The header from the start of a key's value.
  std::string_view value_of(std::string_view key) const {
    const std::size_t colon = header_.find(':', header_.find(key));
    const std::size_t start = colon == std::string_view::npos ? colon : header_.find_first_not_of(' ', colon + 1);
    if (start == std::string_view::npos) reject_file(file_.path(), "its header has no '{}'", key);
    return header_.substr(start);
  }

  void read_shape(std::string_view text) {
    expect(text[0] == '(' && text.find(')') != std::string_view::npos, "its shape is not a tuple");
    for (std::size_t at = 1; text[at = text.find_first_not_of(" ,L", at)] != ')';) {
      Index size = 0;
      const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), size);
      expect(error == std::errc{} && size >= 0 && shape.rank() < kMaxRank, "its shape must be at most 8 sizes");
      shape.push_back(size);
      at = static_cast<std::size_t>(end - text.data());
    }
  }

  MappedFile file_;
  std::string_view header_;
};

}  // namespace detail

namespace io {

/// Any stored type reads as a floating one. Integers and bools also read as an integer type that holds their
/// values.
template <Element T = float, Device D = Cpu>
Tensor<T, D> load_npy(const Path& path) {
  const detail::NpyFile file(path);
  file.expect(Floating<T> || file.type[1] != 'f', "it holds floats; load it as float or double, and then cast");
  Shape stored = file.shape, reversed;
  for (int axis = stored.rank() - 1; axis >= 0; --axis) {
    reversed.push_back(axis);
    if (file.is_column_major) stored[-1 - axis] = file.shape[axis];
  }
  const auto x = Tensor<T>::empty(stored);
  T* const target = x.mutable_data();
  const auto same = [](auto value) { return value; };
  if constexpr (Floating<T>) {
    file.read_if<std::uint16_t>("f2", target, detail::half_to_float);
    file.read_if<float>("f4", target, same);
    file.read_if<double>("f8", target, same);
  }
  [&]<class... Integer>(Integer... /*types*/) {
    (file.read_if<Integer>((std::is_signed_v<Integer> ? "i" : "u") + std::to_string(sizeof(Integer)), target, same),
     ...);
  }(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{}, std::uint16_t{}, std::uint32_t{},
    std::uint64_t{});
  file.read_if<std::uint8_t>("b1", target, [](std::uint8_t flag) { return flag != 0 ? 1 : 0; });
  return to_device<D>(file.is_column_major ? x.permute(reversed).contiguous() : x);
}

/// Writes the file atomically. NumPy has no bf16, so that is stored as float, which holds it exactly.
template <Element T, Device D>
void save_npy(const Tensor<T, D>& x, const Path& path) {
  using Stored = std::conditional_t<Floating<T>, Wide<T>, T>;
  const auto host = to_device<Cpu>(cast<Stored>(x.detach())).contiguous();
  std::string sizes;
  for (const Index size : x.shape()) sizes += std::to_string(size) + ", ";
  const char* const kind = std::same_as<T, bool> ? "|b" : (Floating<T> ? "<f" : "<i");
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}", kind, sizeof(Stored), sizes);
  // Spaces align the data to 64 bytes.
  header.resize(static_cast<std::size_t>(detail::round_up(std::ssize(header) + 11, 64) - 11), ' ');
  header += '\n';
  AtomicFile file(path);
  file.write(std::string(detail::kNpyMagic) +
             std::string{1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)} +
             header);
  file.write({reinterpret_cast<const char*>(host.data()), host.span().size_bytes()});
  file.commit();
}

}  // namespace io
}  // namespace gradus
