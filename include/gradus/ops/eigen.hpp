#pragma once

// Exchange with Eigen, without copying.

#include "gradus/autograd/autograd.hpp"
#include "gradus/backend/cpu/eigen_core.hpp"

namespace gradus {
namespace detail {

using AnyStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// An Eigen::Map that keeps a tensor's memory alive.
template <class Dense>
class OwningMap : public Eigen::Map<Dense, 0, AnyStride> {
 public:
  using Map = Eigen::Map<Dense, 0, AnyStride>;

  OwningMap(const Map& map, std::shared_ptr<Storage> storage) : Map(map), storage_(std::move(storage)) {}
  OwningMap(const OwningMap&) = default;

  /// Assignment copies values, as with any map.
  using Map::operator=;
  OwningMap& operator=(const OwningMap& other) {
    Map::operator=(other);
    return *this;
  }

 private:
  std::shared_ptr<Storage> storage_;
};

template <class Dense, Element T>
OwningMap<Dense> eigen_map(const Tensor<T, Cpu>& x, auto* data) {
  require(x.rank() == 1 || x.rank() == 2, "as_eigen", "the tensor must have one or two axes; got {}", x.shape());
  if (x.rank() == 1) return {{data, x.size(0), 1, AnyStride(x.strides()[0], 1)}, Internals::storage(x)};
  return {{data, x.size(0), x.size(1), AnyStride(x.strides()[0], x.strides()[1])}, Internals::storage(x)};
}

}  // namespace detail

/// A read-only Eigen::Map of a matrix or of a vector, which becomes a column. It keeps the memory alive, and
/// must itself outlive any Eigen expression that is made from it.
template <Element T>
auto as_eigen(const Tensor<T, Cpu>& x) {
  return detail::eigen_map<const detail::RowMajorMatrix<T>>(x, x.data());
}

/// As `as_eigen`, for writing. It counts as one write.
template <Element T>
auto as_mutable_eigen(const Tensor<T, Cpu>& x) {
  return detail::eigen_map<detail::RowMajorMatrix<T>>(x, x.mutable_data());
}

/// A [rows, columns] tensor over an Eigen matrix, array, map or block in either order, which must outlive it.
/// If that is const, writing to the tensor throws.
template <class Dense>
requires Element<typename std::remove_cvref_t<Dense>::Scalar> auto from_eigen(Dense&& dense) {
  using Plain = std::remove_cvref_t<Dense>;
  using T = typename Plain::Scalar;
  static_assert(std::is_lvalue_reference_v<Dense> || !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
                "from_eigen does not copy, so it cannot take a temporary matrix");
  const Index last = (dense.rows() - 1) * dense.rowStride() + (dense.cols() - 1) * dense.colStride();
  auto storage = std::make_shared<detail::Storage>(const_cast<T*>(dense.data()),
                                                   dense.size() == 0 ? 0 : (last + 1) * Index{sizeof(T)});
  storage->is_read_only = std::is_const_v<std::remove_pointer_t<decltype(dense.data())>>;
  return detail::Internals::over<T, Cpu>(std::move(storage), 0, {dense.rows(), dense.cols()},
                                         {dense.rowStride(), dense.colStride()});
}

}  // namespace gradus
