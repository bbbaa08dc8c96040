// Stands in for backend/cuda/cudnn.cpp. It enforces the rules of cuDNN's manual and of its frontend's validation,
// and computes attention from the definition.

#include "gradus/backend/cuda/cudnn.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

#include "emulator/libraries.hpp"
#include "emulator/machine.hpp"
#include "gradus/core/bf16.hpp"
#include "gradus/core/random.hpp"

namespace gradus::emulator {
namespace {

namespace cudnn = cuda::detail::cudnn;

bool is_sdpa_output(const cudnn::Sdpa& sdpa, std::size_t operand) {
  return operand < cudnn::kMask && operand >= (sdpa.is_backward ? cudnn::kGradQ : cudnn::kOut);
}

const char* broken_sdpa_rule(const cudnn::Sdpa& s) {
  const int major = settings().architecture / 10;
  if (!library_settings().has_cudnn) return "libcudnn.so.9: cannot open shared object file";
  if (major < 8) return "cuDNN: attention needs sm_80 or later";
  if (std::min({s.batch, s.heads, s.kv_heads, s.queries, s.keys, s.head_dim}) < 1) return "cuDNN: a size is 0";
  if (s.heads % s.kv_heads != 0) return "cuDNN: the key heads must divide the query heads";
  if (s.head_dim % 8 != 0) return "cuDNN: the head size must be a multiple of 8";
  if (s.head_dim > (s.is_backward && major != 9 ? 128 : 256)) return "cuDNN: the head size is too large";
  if (s.is_backward && s.queries == 1 && s.keys == 1) return "cuDNN: backward needs more than one position";
  if (s.strides[cudnn::kStats] != cudnn::Dims{s.heads * s.queries, s.queries, 1, 1})
    return "cuDNN: the statistics must be contiguous";
  if (s.window > 0 && (!s.is_causal || s.queries > s.keys))
    return "cuDNN: a window needs a causal mask, and enough keys";
  if (s.dropout >= 1) return "cuDNN: the probability of dropout must be below 1";
  if (s.dropout > 0 && s.is_backward && s.is_deterministic && major == 10)
    return "cuDNN: Blackwell has no deterministic backward with dropout";
  for (std::size_t operand = 0; operand < cudnn::kSeed; ++operand) {
    const cudnn::Dims& strides = s.strides[operand];
    if (operand == cudnn::kStats || !s.has(operand)) continue;
    if (strides[3] != 1) return "cuDNN: the last stride must be 1";
    if (std::any_of(strides.begin(), strides.begin() + 3,
                    [](auto stride) { return stride <= 0 || stride % 8 != 0; }))
      return "cuDNN: a stride must be a positive multiple of 16 bytes";
  }
  return nullptr;
}

/// Backward has a sum for each query, and either every score's gradient in bf16 or q's gradient in float.
std::int64_t sdpa_workspace_bytes(const cudnn::Sdpa& s) {
  if (!s.is_backward) return 0;
  const std::int64_t rows = s.batch * s.heads * ((s.queries + 63) / 64 * 64), keys = (s.keys + 127) / 128 * 128;
  return rows * (4 + (s.is_deterministic ? 2 * keys : 4 * s.head_dim));
}

/// One query head's matrix, [time, head_dim].
using HeadMatrix = std::vector<std::vector<float>>;

class SdpaKernel {
 public:
  SdpaKernel(const cudnn::Sdpa& sdpa, const cudnn::Pointers& pointers) : s_(sdpa), pointers_(pointers) {}

  void run() {
    for (batch_ = 0; batch_ < s_.batch; ++batch_) {
      for (std::int64_t kv_head = 0; kv_head < s_.kv_heads; ++kv_head) run_group(kv_head);
    }
  }

 private:
  void run_group(std::int64_t kv_head) {
    const std::int64_t group_size = s_.heads / s_.kv_heads;
    const HeadMatrix k = read(cudnn::kK, kv_head), v = read(cudnn::kV, kv_head);
    HeadMatrix dk = zeros_for(cudnn::kK), dv = dk;
    for (std::int64_t head = kv_head * group_size; head < (kv_head + 1) * group_size; ++head) {
      if (s_.is_backward) {
        backward(head, k, v, dk, dv);
      } else {
        forward(head, k, v);
      }
    }
    if (!s_.is_backward) return;
    write(cudnn::kGradK, kv_head, dk);
    write(cudnn::kGradV, kv_head, dv);
  }

  void forward(std::int64_t head, const HeadMatrix& k, const HeadMatrix& v) const {
    const HeadMatrix q = read(cudnn::kQ, head);
    HeadMatrix out = zeros_for(cudnn::kOut), stats = zeros_for(cudnn::kStats);
    for (std::size_t i = 0; i < q.size(); ++i) {
      std::vector<float> scores(visible_keys(i));
      for (std::size_t j = 0; j < scores.size(); ++j) scores[j] = score(q, k, i, j);
      const float top = *std::max_element(scores.begin(), scores.end());
      float sum = 0;
      for (const float score : scores) sum += std::exp(score - top);
      stats[i][0] = top + std::log(sum);
      for (std::size_t j = 0; j < scores.size(); ++j)
        add_product(out[i], std::exp(scores[j] - stats[i][0]) * kept(head, i, j), v[j]);
    }
    write(cudnn::kOut, head, out);
    write(cudnn::kStats, head, stats);
  }

  /// As in FlashAttention, it trusts the given output and statistics.
  void backward(std::int64_t head, const HeadMatrix& k, const HeadMatrix& v, HeadMatrix& dk, HeadMatrix& dv) const {
    const HeadMatrix q = read(cudnn::kQ, head), out = read(cudnn::kOut, head), dout = read(cudnn::kGradOut, head),
                     stats = read(cudnn::kStats, head);
    HeadMatrix dq = zeros_for(cudnn::kQ);
    for (std::size_t i = 0; i < q.size(); ++i) {
      const float mean = dot(dout[i], out[i]);
      for (std::size_t j = 0; j < visible_keys(i); ++j) {
        const float probability = std::exp(score(q, k, i, j) - stats[i][0]), factor = kept(head, i, j);
        const float grad_score = s_.scale * probability * (dot(dout[i], v[j]) * factor - mean);
        add_product(dv[j], probability * factor, dout[i]);
        add_product(dk[j], grad_score, q[i]);
        add_product(dq[i], grad_score, k[j]);
      }
    }
    // Atomic sums come in any order. Here the last bits of some results depend on the number of calls.
    static int calls = 0;
    write(cudnn::kGradQ, head, dq, s_.is_deterministic ? 1 : 1 + 0x1p-16F * static_cast<float>(++calls % 61));
  }

  std::size_t visible_keys(std::size_t query) const {
    return std::min(static_cast<std::size_t>(s_.keys), s_.is_causal ? query + 1 : SIZE_MAX);
  }

  float score(const HeadMatrix& q, const HeadMatrix& k, std::size_t query, std::size_t key) const {
    const auto i = static_cast<std::int64_t>(query), j = static_cast<std::int64_t>(key);
    if (s_.window > 0 && j <= i - s_.window) return -INFINITY;
    const cudnn::Dims& strides = s_.strides[cudnn::kMask];
    const auto* mask = static_cast<const bf16*>(pointers_[cudnn::kMask]);
    return s_.scale * dot(q[query], k[key]) +
           (s_.has_mask ? static_cast<float>(mask[batch_ * strides[0] + i * strides[2] + j]) : 0);
  }

  /// Dropout's factor. It depends on the seed, the offset and the score's place in this call, and is not Gradus's.
  float kept(std::int64_t head, std::size_t query, std::size_t key) const {
    if (s_.dropout == 0) return 1;
    const auto number = [&](cudnn::Operand operand) {
      return *static_cast<const std::uint64_t*>(pointers_[operand]);
    };
    std::uint64_t hash = number(cudnn::kSeed);
    const bool is_planted = s_.is_backward && library_settings().redraws_dropout;
    for (const std::uint64_t part :
         {number(cudnn::kOffset) + (is_planted ? 1 : 0), static_cast<std::uint64_t>(batch_ * s_.heads + head),
          std::uint64_t{query}, std::uint64_t{key}})
      hash = detail::mix64(hash + part + 1);
    return static_cast<float>(hash >> 40) * 0x1p-24F < s_.dropout ? 0 : 1 / (1 - s_.dropout);
  }

  static float dot(const std::vector<float>& a, const std::vector<float>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
  }

  /// Tensor cores take the factor in bf16.
  static void add_product(std::vector<float>& sum, float factor, const std::vector<float>& row) {
    const auto rounded = static_cast<float>(static_cast<bf16>(factor));
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += rounded * row[i];
  }

  HeadMatrix zeros_for(cudnn::Operand operand) const {
    const cudnn::Dims sizes = s_.sizes(operand);
    return {static_cast<std::size_t>(sizes[2]), std::vector<float>(static_cast<std::size_t>(sizes[3]))};
  }

  /// Calls action(stored element, element of the matrix).
  template <class Rows, class Action>
  void pair_up(cudnn::Operand operand, std::int64_t head, Rows& matrix, Action action) const {
    const cudnn::Dims& strides = s_.strides[operand];
    std::int64_t start = batch_ * strides[0] + head * strides[1];
    for (auto& row : matrix) {
      if (operand == cudnn::kStats) {
        action(static_cast<float*>(pointers_[operand])[start], row[0]);
      } else {
        bf16* stored = static_cast<bf16*>(pointers_[operand]) + start;
        for (auto& value : row) action(*stored++, value);
      }
      start += strides[2];
    }
  }

  HeadMatrix read(cudnn::Operand operand, std::int64_t head) const {
    HeadMatrix matrix = zeros_for(operand);
    pair_up(operand, head, matrix, [](auto stored, float& value) { value = static_cast<float>(stored); });
    return matrix;
  }

  void write(cudnn::Operand operand, std::int64_t head, const HeadMatrix& matrix, float factor = 1) const {
    const bool is_last = batch_ == s_.batch - 1 && head == s_.sizes(operand)[1] - 1;
    if (is_last && library_settings().wrong_cudnn_result == operand) factor *= 1.1F;
    pair_up(operand, head, matrix,
            [&]<class Stored>(Stored& stored, float value) { stored = static_cast<Stored>(value * factor); });
  }

  cudnn::Sdpa s_;
  cudnn::Pointers pointers_;
  std::int64_t batch_ = 0;
};

std::int64_t element_bytes(std::size_t operand) {
  if (operand >= cudnn::kSeed) return 8;
  return operand == cudnn::kStats ? 4 : 2;
}

/// cuDNN does not check pointers, so a bad one is a fault and not an error.
void run_sdpa(const cudnn::Sdpa& sdpa, const cudnn::Pointers& pointers, void* workspace) {
  const auto is_usable = [](const void* data, std::int64_t bytes) {
    return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 &&
           is_device_range(data, static_cast<std::size_t>(bytes));
  };
  for (std::size_t operand = 0; operand < cudnn::kOperands; ++operand) {
    if (!sdpa.has(operand)) continue;
    if (!is_usable(pointers[operand], sdpa.span(operand) * element_bytes(operand)))
      return report_fault("a tensor given to cuDNN is not aligned to 16 bytes, or reaches outside its memory");
    for (std::size_t other = 0; other < operand && is_sdpa_output(sdpa, operand); ++other) {
      if (pointers[other] == pointers[operand]) return report_fault("an output of cuDNN is also another operand");
    }
  }
  if (const std::int64_t bytes = sdpa_workspace_bytes(sdpa); bytes > 0) {
    if (!is_usable(workspace, bytes)) return report_fault("cuDNN's workspace is too small, or not aligned");
    std::memset(workspace, 0xFF, static_cast<std::size_t>(bytes));
  }
  SdpaKernel(sdpa, pointers).run();
}

/// Forward is two products and backward five. The deterministic one also writes and reads the scores' gradient.
void show_sdpa_to_observer(const cudnn::Sdpa& s) {
  const double scores = static_cast<double>(s.batch * s.heads * s.queries * s.keys) / (s.is_causal ? 2 : 1);
  double bytes = s.is_backward && s.is_deterministic ? 4 * scores : 0;
  for (std::size_t operand = 0; operand < cudnn::kOperands; ++operand) {
    const auto [batch, heads, time, last] = s.sizes(operand);
    if (s.has(operand)) bytes += static_cast<double>(batch * heads * time * last * element_bytes(operand));
  }
  observer->on_library_call("cuDNN", (s.is_backward ? 10 : 4) * scores * static_cast<double>(s.head_dim), bytes);
}

}  // namespace
}  // namespace gradus::emulator

namespace gradus::cuda::detail::cudnn {

Plan build_plan(const Sdpa& sdpa, cudaStream_t stream) {
  using namespace emulator;
  void* module = nullptr;  // Loading kernels allocates, which spoils a capture.
  if (cudaHostAlloc(&module, 1, 0) != cudaSuccess) return {.error = "cuDNN: the kernels could not be loaded"};
  std::free(module);
  ++library_counts().cudnn_plans;
  if (const char* rule = broken_sdpa_rule(sdpa)) return {.error = rule};
  if (stream == nullptr) report_fault("cuDNN works on the default stream, out of order with the kernels");
  const std::int64_t bytes = sdpa_workspace_bytes(sdpa);
  library_counts().largest_cudnn_workspace = std::max(library_counts().largest_cudnn_workspace, bytes);
  return {.workspace_bytes = bytes, .execute = [=](const Pointers& pointers, void* workspace) -> std::string {
            if (observer != nullptr) {
              show_sdpa_to_observer(sdpa);
              return "";
            }
            const bool runs = library_settings().cudnn_executes &&
                              enqueue(stream, [=] { run_sdpa(sdpa, pointers, workspace); }) == cudaSuccess;
            return runs ? "" : "cuDNN: the execution failed";
          }};
}

}  // namespace gradus::cuda::detail::cudnn
