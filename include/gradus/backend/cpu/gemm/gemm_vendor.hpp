#pragma once

// Products through a vendor's library, for a matrix unit that only it can reach. In every file, define either
//
//   GRADUS_WITH_CBLAS     for float, and link Accelerate, OpenBLAS or another CBLAS
//   GRADUS_WITH_ONEDNN    for float, and for bf16 where the CPU has it, and link dnnl
//
// Our threads still divide a product, and the library multiplies each block on one of them. It may sum in another
// order for another size of block, so results can then depend on the number of threads.
#if defined(GRADUS_WITH_CBLAS) || defined(GRADUS_WITH_ONEDNN)
#define GRADUS_HAS_VENDOR_GEMM

#ifdef GRADUS_WITH_ONEDNN
#include <dlfcn.h>

#include <oneapi/dnnl/dnnl.hpp>
#elif defined(__APPLE__)
#include <Accelerate/Accelerate.h>
#else
#include <cblas.h>
#endif

#include "gradus/backend/cpu/gemm/gemm.hpp"

namespace gradus::cpu::detail {

/// A matrix as BLAS sees it. The stride of a lone row or column says nothing, and a library may refuse it.
struct BlasLayout {
  bool is_transposed;
  Index leading;

  template <Floating T>
  BlasLayout(Matrix<const T> x, Index rows, Index columns)
      : is_transposed(x.column_stride != 1 || (x.row_stride == 1 && columns == 1)),
        leading(is_transposed ? (columns == 1 ? rows : x.column_stride) : (rows == 1 ? columns : x.row_stride)) {}

  /// Not if its lines overlap, as those of a broadcast do.
  bool is_valid(Index rows, Index columns) const {
    return leading >= (is_transposed ? rows : columns) && leading < (Index{1} << 31);
  }
};

#ifdef GRADUS_WITH_ONEDNN

template <Floating T>
inline constexpr bool kVendorMultiplies = std::same_as<T, float> || (std::same_as<T, bf16> && kHasBf16Dot);

/// Keeps oneDNN on the calling thread while it lives. Its OpenMP is whichever one it was linked with.
class OneOpenMpThread {
 public:
  OneOpenMpThread() : before_(kGet != nullptr ? kGet() : 1) { set(1); }
  OneOpenMpThread(const OneOpenMpThread&) = delete;
  OneOpenMpThread& operator=(const OneOpenMpThread&) = delete;
  ~OneOpenMpThread() { set(before_); }

 private:
  static void set(int count) {
    if (kSet != nullptr) kSet(count);
  }

  static inline const auto kGet = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
  static inline const auto kSet = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  int before_;
};

/// c = a·b, for a contiguous c.
template <Floating T>
void vendor_multiply(Index m, Index n, Index k, Matrix<const T> a, Matrix<const T> b, float* c) {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  const auto as_memory = [&]<Floating X>(Matrix<const X> x, Index rows, Index columns) {
    const BlasLayout layout(x, rows, columns);
    const auto type = std::same_as<X, float> ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::bf16;
    const auto strides =
        layout.is_transposed ? dnnl::memory::dims{1, layout.leading} : dnnl::memory::dims{layout.leading, 1};
    return dnnl::memory({{rows, columns}, type, strides}, kEngine, const_cast<X*>(x.data));
  };
  const OneOpenMpThread alone;
  const dnnl::memory left = as_memory(a, m, k), right = as_memory(b, k, n),
                     result = as_memory(Matrix<const float>{c, n}, m, n);
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul product({kEngine, left.get_desc(), right.get_desc(), result.get_desc()});
#else
  const dnnl::matmul product({{left.get_desc(), right.get_desc(), result.get_desc()}, kEngine});
#endif
  dnnl::stream stream(kEngine);
  product.execute(stream, {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}});
  stream.wait();
}

#else

template <Floating T>
inline constexpr bool kVendorMultiplies = std::same_as<T, float>;

/// c = a·b, for a contiguous c.
inline void vendor_multiply(Index m, Index n, Index k, Matrix<const float> a, Matrix<const float> b, float* c) {
#ifdef OPENBLAS_VERSION
  [[maybe_unused]] static const bool kIsOnOneThread = (openblas_set_num_threads(1), true);
#endif
  const BlasLayout left(a, m, k), right(b, k, n);
  const auto form = [](const BlasLayout& x) { return x.is_transposed ? CblasTrans : CblasNoTrans; };
  const auto narrow = [](Index size) { return static_cast<int>(size); };
  cblas_sgemm(CblasRowMajor, form(left), form(right), narrow(m), narrow(n), narrow(k), 1, a.data,
              narrow(left.leading), b.data, narrow(right.leading), 0, c, narrow(n));
}

#endif

struct VendorBlocks : VectorBlocks {
  template <Floating In, Floating Out>
  static bool suits(const Gemm<In, Out>& p) {
    return p.k > 0 && p.k < (Index{1} << 31) && BlasLayout(p.a, p.m, p.k).is_valid(p.m, p.k) &&
           BlasLayout(p.b, p.k, p.n).is_valid(p.k, p.n);
  }

  template <Floating In, Floating Out>
  static void multiply(const Gemm<In, Out>& p, Index row, Index rows, Index column, Index columns) {
    auto* const sums = Scratch(Scratch::bytes_for<float>(rows * columns)).take<float>(rows * columns);
    vendor_multiply(rows, columns, p.k, p.a.from(row, 0), p.b.from(0, column), sums);
    finish_rows(p, sums, columns, row, rows, column, columns);
  }
};

}  // namespace gradus::cpu::detail

#endif
