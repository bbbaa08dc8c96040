#pragma once

// A deleter for objects that own one another in long chains. A queue, through `next_to_delete`, makes that a loop.

#include <utility>

namespace gradus::detail {

template <class Object>
struct DeferredDelete {
  void operator()(Object* object) const {
    thread_local Object* queue = nullptr;
    thread_local bool draining = false;
    object->next_to_delete = std::exchange(queue, object);
    if (std::exchange(draining, true)) return;
    while (queue != nullptr) delete std::exchange(queue, queue->next_to_delete);
    draining = false;
  }
};

}  // namespace gradus::detail
