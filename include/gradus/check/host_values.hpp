#pragma once

// The checks work on plain numbers on the host, so they are compiled once for all types and devices.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "gradus/autograd/observer.hpp"
#include "gradus/core/layout.hpp"
#include "gradus/core/types.hpp"
#include "gradus/kernels/real.hpp"

namespace gradus::detail {

/// A tensor's elements in row-major order. A gradient that never arrived is empty.
using HostValues = std::vector<double>;

inline Shape position_of(std::size_t element, const Shape& shape) {
  Shape position = shape;
  auto rest = static_cast<Index>(element);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    position[axis] = rest % shape[axis];
    rest /= shape[axis];
  }
  return position;
}

/// In elements, from x's first.
inline Index distance_to(std::size_t element, const ErasedTensor& x) {
  const Shape position = position_of(element, x.shape);
  Index distance = 0;
  for (int axis = 0; axis < position.rank(); ++axis) distance += position[axis] * x.strides[axis];
  return distance;
}

inline char* address_in(const ErasedTensor& x, Index distance) {
  return static_cast<char*>(x.storage->data()) + (x.offset + distance) * x.access->bytes;
}

template <class Stored, class Widened = Stored>
HostValues read_stored(const ErasedTensor& x) {
  HostValues values(static_cast<std::size_t>(x.shape.numel()));
  std::vector<Stored> block(static_cast<std::size_t>(distance_to(values.size() - 1, x) + 1));
  x.access->download(block.data(), address_in(x, 0), std::ssize(block) * x.access->bytes);
  const bool is_dense = is_row_major(x.shape, x.strides);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Stored value = block[is_dense ? i : static_cast<std::size_t>(distance_to(i, x))];
    values[i] = static_cast<double>(static_cast<Widened>(value));
  }
  return values;
}

/// Empty unless x is defined and floating.
inline HostValues read_values(const ErasedTensor& x) {
  if (!x.defined() || x.shape.numel() == 0) return {};
  const std::string_view type = x.access->type;
  if (type == type_name<double>()) return read_stored<double>(x);
  if (type == type_name<float>()) return read_stored<float>(x);
  return type == type_name<bf16>() ? read_stored<bf16, float>(x) : HostValues{};
}

inline bool holds_doubles(const ErasedTensor& x) { return std::string_view(x.access->type) == type_name<double>(); }

/// Overwrites the elements of a double tensor from `first` on.
inline void write_values(const ErasedTensor& x, std::span<const double> values, std::size_t first = 0) {
  ++x.storage->version;
  const std::size_t run = is_row_major(x.shape, x.strides) ? values.size() : 1;
  for (std::size_t i = 0; i < values.size(); i += run)
    x.access->upload(address_in(x, distance_to(first + i, x)), &values[i],
                     static_cast<Index>(run * sizeof(double)));
}

/// Gives a double result other values in new memory, since the old may belong to an input.
inline void replace_values(ErasedTensor& result, std::span<const double> values) {
  if (!holds_doubles(result) || std::ssize(values) != result.shape.numel()) return;
  result.storage = std::make_shared<Storage>(result.access->allocator(), static_cast<Index>(values.size_bytes()));
  result.offset = 0;
  result.strides = row_major_strides(result.shape);
  write_values(result, values);
}

inline bool all_finite(std::span<const double> values) {
  return std::all_of(values.begin(), values.end(), [](double value) { return is_finite(value); });
}

/// √Σ x², scaled by the largest x so far, so that no square overflows or underflows.
class RunningNorm {
 public:
  void add(double x) {
    if (std::abs(x) > scale_) {
      squares_ = 1 + squares_ * (scale_ / x) * (scale_ / x);
      scale_ = std::abs(x);
    } else if (x != 0) {
      squares_ += std::abs(x) == scale_ ? 1 : (x / scale_) * (x / scale_);
    }
  }
  double value() const { return scale_ * std::sqrt(squares_); }

 private:
  double scale_ = 0, squares_ = 0;
};

inline double norm_of(std::span<const double> values) {
  RunningNorm norm;
  for (const double value : values) norm.add(value);
  return norm.value();
}

/// The element of the largest magnitude; 0 if there is none.
inline std::size_t largest_element(std::span<const double> values) {
  const auto is_smaller = [](double a, double b) { return std::abs(a) < std::abs(b); };
  return static_cast<std::size_t>(std::max_element(values.begin(), values.end(), is_smaller) - values.begin());
}

inline double largest_magnitude(std::span<const double> values) {
  return values.empty() ? 0 : std::abs(values[largest_element(values)]);
}

}  // namespace gradus::detail
