#pragma once

// A non-owning reference to a callable.

#include <concepts>

namespace gradus::detail {

/// Unlike std::function it never allocates. Unlike a template parameter, it lets the callee be compiled once.
template <class... Args>
class FunctionRef {
 public:
  template <std::invocable<Args...> F>
  FunctionRef(const F& function)
      : function_(&function),
        call_([](const void* erased, Args... args) { (*static_cast<const F*>(erased))(args...); }) {}

  void operator()(Args... args) const { call_(function_, args...); }

 private:
  const void* function_;
  void (*call_)(const void*, Args...);
};

}  // namespace gradus::detail
