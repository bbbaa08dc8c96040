#pragma once

// A span that keeps a temporary tensor's memory alive.

#include <memory>
#include <span>

#include "gradus/core/storage.hpp"

namespace gradus::detail {

template <class T>
struct OwningSpan : std::span<T> {
  using std::span<T>::operator=;
  std::shared_ptr<Storage> storage;
};

}  // namespace gradus::detail

template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<gradus::detail::OwningSpan<T>> = true;
