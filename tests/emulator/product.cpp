#include "emulator/product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "emulator/libraries.hpp"
#include "emulator/machine.hpp"
#include "gradus/backend/cpu/eigen_core.hpp"
#include "gradus/core/bf16.hpp"

namespace gradus::emulator {

namespace {

std::int64_t element_bytes(cudaDataType type) { return type == CUDA_R_16BF ? 2 : (type == CUDA_R_32F ? 4 : 8); }

bool has_supported_types(const Product& p) {
  if (p.a.type != p.b.type || p.c.type != p.d.type) return false;
  if (p.compute == CUBLAS_COMPUTE_64F) return p.a.type == CUDA_R_64F && p.d.type == CUDA_R_64F;
  if (p.a.type == CUDA_R_32F)
    return p.d.type == CUDA_R_32F && (p.compute == CUBLAS_COMPUTE_32F || p.compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  return p.a.type == CUDA_R_16BF && p.compute == CUBLAS_COMPUTE_32F &&
         (p.d.type == CUDA_R_16BF || p.d.type == CUDA_R_32F);
}

bool is_valid(const StoredMatrix& m) {
  return m.rows >= 0 && m.columns >= 0 && m.leading >= std::max<std::int64_t>(m.rows, 1) &&
         reinterpret_cast<std::intptr_t>(m.data) % element_bytes(m.type) == 0;
}

bool lies_in_a_tensor(const StoredMatrix& m, std::int64_t batch) {
  const std::int64_t elements = (batch - 1) * m.batch_stride + (m.columns - 1) * m.leading + m.rows;
  return m.rows * m.columns == 0 ||
         is_device_range(m.data, static_cast<std::size_t>(elements * element_bytes(m.type)));
}

template <std::floating_point A>
using Dense = Eigen::Matrix<A, Eigen::Dynamic, Eigen::Dynamic>;

/// Calls action(element, row, column) for one matrix of the batch.
template <class Action>
void for_each_element(const StoredMatrix& m, std::int64_t member, Action action) {
  const auto walk = [&]<class Stored>(Stored* first) {
    for (std::int64_t column = 0; column < m.columns; ++column) {
      for (std::int64_t row = 0; row < m.rows; ++row)
        action(first[member * m.batch_stride + column * m.leading + row], row, column);
    }
  };
  void* const data = const_cast<void*>(m.data);
  if (m.type == CUDA_R_16BF) walk(static_cast<bf16*>(data));
  if (m.type == CUDA_R_32F) walk(static_cast<float*>(data));
  if (m.type == CUDA_R_64F) walk(static_cast<double*>(data));
}

/// To 10 bits of fraction.
float round_to_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & 0xFFFFE000U);
}

template <std::floating_point A>
Dense<A> read(const StoredMatrix& m, std::int64_t member, bool transposes = false, bool as_tf32 = false) {
  Dense<A> values(m.rows, m.columns);
  for_each_element(m, member, [&](auto element, std::int64_t row, std::int64_t column) {
    values(row, column) = static_cast<A>(element);
  });
  if (as_tf32)
    values = values.unaryExpr([](A value) { return static_cast<A>(round_to_tf32(static_cast<float>(value))); });
  return transposes ? Dense<A>(values.transpose()) : values;
}

template <std::floating_point A>
void write(const StoredMatrix& m, std::int64_t member, const Dense<A>& values) {
  for_each_element(m, member, [&]<class Stored>(Stored& element, std::int64_t row, std::int64_t column) {
    element = static_cast<Stored>(values(row, column));
  });
}

/// The approximation that cuBLAS's manual gives, x/2·(1 + tanh(√(2/π)·(x + 0.044715·x³))), or its derivative.
double cublas_gelu(double x, bool is_derivative) {
  const double root = std::sqrt(2 / std::numbers::pi), t = std::tanh(root * (x + 0.044715 * x * x * x));
  return is_derivative ? (1 + t + x * (1 - t * t) * root * (1 + 3 * 0.044715 * x * x)) / 2 : x * (1 + t) / 2;
}

template <std::floating_point A>
void multiply(const Product& p, A alpha, A beta) {
  const bool is_gelu_backward = p.epilogue == CUBLASLT_EPILOGUE_DGELU;
  const StoredMatrix bias{p.bias, p.d.type, p.bias == nullptr ? 0 : p.d.rows, 1, p.d.rows};
  const StoredMatrix gelu_input{p.gelu_input, p.d.type, p.gelu_input == nullptr ? 0 : p.d.rows, p.d.columns,
                                p.gelu_leading};
  for (const StoredMatrix& matrix : {p.a, p.b, p.c, p.d, bias, gelu_input}) {
    if (!lies_in_a_tensor(matrix, p.batch))
      return report_fault("a matrix given to cuBLAS reaches outside its tensor");
  }
  if (p.batch > 1 && p.d.batch_stride < (p.d.columns - 1) * p.d.leading + p.d.rows)
    return report_fault("the results of a batched product overlap");
  const bool as_tf32 = p.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  for (std::int64_t member = 0; member < p.batch; ++member) {
    const Dense<A> b = read<A>(p.b, member, p.transposes_b, as_tf32);
    Dense<A> sums = read<A>(p.a, member, p.transposes_a, as_tf32) * b;
    sums *= alpha;
    if (beta != 0) sums += beta * read<A>(p.c, member);
    if (p.bias != nullptr) sums.colwise() += read<A>(bias, 0).col(0);
    const auto gelu = [&](A x) { return static_cast<A>(cublas_gelu(x, is_gelu_backward)); };
    if (is_gelu_backward) {
      sums = sums.cwiseProduct(read<A>(gelu_input, 0).unaryExpr(gelu));
    } else if (p.gelu_input != nullptr) {
      write(gelu_input, 0, sums);
      sums = sums.unaryExpr(gelu);
    }
    write(p.d, member, sums);
  }
}

template <std::floating_point A>
std::function<void()> deferred(const Product& p) {
  return [p, alpha = *static_cast<const A*>(p.alpha), beta = *static_cast<const A*>(p.beta)] {
    multiply(p, alpha, beta);
  };
}

void show_to_observer(const Product& p, std::int64_t inner) {
  const auto bytes = [&](const StoredMatrix& m) {
    return static_cast<double>(p.batch * m.rows * m.columns * element_bytes(m.type));
  };
  const double beta =
      p.compute == CUBLAS_COMPUTE_64F ? *static_cast<const double*>(p.beta) : *static_cast<const float*>(p.beta);
  observer->on_library_call(
      p.batch > 1 ? "cuBLAS, batched" : "cuBLAS", 2 * static_cast<double>(p.batch * p.d.rows * p.d.columns * inner),
      bytes(p.a) + bytes(p.b) + (beta != 0 ? bytes(p.c) : 0) + bytes(p.d) * (p.gelu_input != nullptr ? 2 : 1));
}

}  // namespace

/// cuBLAS promises nothing for bf16 below sm_80, and some of those GPUs refuse it.
bool is_supported(const Product& p) {
  return has_supported_types(p) && (p.a.type != CUDA_R_16BF || settings().architecture >= 80);
}

cublasStatus_t enqueue_product(const Product& p, cudaStream_t stream) {
  const std::int64_t m = p.transposes_a ? p.a.columns : p.a.rows, k = p.transposes_a ? p.a.rows : p.a.columns;
  const bool sizes_agree =
      p.d.rows == m && p.c.rows == m && p.c.columns == p.d.columns &&
      (p.transposes_b ? p.b.columns == k && p.b.rows == p.d.columns : p.b.rows == k && p.b.columns == p.d.columns);
  if (!sizes_agree || p.batch < 0 || !is_valid(p.a) || !is_valid(p.b) || !is_valid(p.c) || !is_valid(p.d))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (!is_supported(p)) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (((m | k | p.d.columns | p.a.leading | p.b.leading | p.d.leading) & 7) != 0)
    ++library_counts().unaligned_products;
  if (stream == nullptr) report_fault("cuBLAS works on the default stream, out of order with the kernels");
  if (observer != nullptr) {
    show_to_observer(p, k);
    return CUBLAS_STATUS_SUCCESS;
  }
  const auto work = p.compute == CUBLAS_COMPUTE_64F ? deferred<double>(p) : deferred<float>(p);
  return enqueue(stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace gradus::emulator
