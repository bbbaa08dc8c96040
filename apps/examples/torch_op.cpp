// The Python module gradus_op: one of Gradus's ops and its gradient, on PyTorch's own memory. torch_op.py uses it.

#include <nanobind/nanobind.h>

#include <gradus/io/dlpack.hpp>
#include <gradus/ops/fused/norm.hpp>

namespace {

using Doubles = gradus::Tensor<double>;

/// DLPack's rule for Python: the receiver renames a capsule, and from then on must release its tensor.
Doubles take(nanobind::handle capsule) {
  auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw nanobind::python_error();
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  return gradus::from_dlpack<double>(managed);
}

nanobind::object give(const Doubles& x) {
  const auto release_if_unused = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor") == 0) return;
    auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    managed->deleter(managed);
  };
  return nanobind::steal(PyCapsule_New(gradus::to_dlpack(x), "dltensor", release_if_unused));
}

/// Put your own op here.
Doubles op(const Doubles& x, const Doubles& weight) { return gradus::rms_norm(x, weight); }

}  // namespace

NB_MODULE(gradus_op, python) {
  python.def("forward",
             [](nanobind::handle x, nanobind::handle weight) { return give(op(take(x), take(weight))); });
  python.def("backward", [](nanobind::handle x, nanobind::handle weight, nanobind::handle dy) {
    const Doubles first = take(x).requires_grad(), second = take(weight).requires_grad();
    op(first, second).backward(take(dy));
    return nanobind::make_tuple(give(first.grad()), give(second.grad()));
  });
}
