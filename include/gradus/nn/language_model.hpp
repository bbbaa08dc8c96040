#pragma once

// What evaluation and generation ask of a model.

#include "gradus/nn/gpt.hpp"

namespace gradus {
namespace nn {

/// A module that gives the logits [batch, time, vocab] for ids of [batch, time], where time is at most `context()`.
/// If it also takes a `KvCache*`, generation feeds it only the new tokens.
template <class Model>
concept LanguageModel =
    std::derived_from<Model, ModuleOf<typename Model::parameter_type, typename Model::device_type>> &&
    requires(const Model model, const Tensor<Index, typename Model::device_type> ids) {
      { model(ids) } -> AnyTensor;
      { model.context() } -> std::convertible_to<Index>;
    };

}  // namespace nn

namespace detail {

template <nn::LanguageModel Model>
using IdsOf = Tensor<Index, typename Model::device_type>;
template <nn::LanguageModel Model>
using LogitsOf = std::invoke_result_t<const Model&, IdsOf<Model>>;
template <nn::LanguageModel Model>
using CacheOf = nn::KvCache<typename LogitsOf<Model>::value_type, typename Model::device_type>;

/// The logits of ids that continue the cache. A model that takes no cache reads the earlier ids again.
template <nn::LanguageModel Model>
LogitsOf<Model> continued_logits(const Model& model, const IdsOf<Model>& ids, CacheOf<Model>& cache) {
  if constexpr (requires { model(ids, &cache); }) {
    return model(ids, &cache);
  } else {
    cache.last_ids = cache.last_ids.defined() ? cat({cache.last_ids, ids}, 1) : ids;
    const Index length = cache.last_ids.size(1);
    return model(cache.last_ids).slice(1, length - ids.size(1), length);
  }
}

/// Those of the last id alone, [batch, vocab]. Only a Gpt takes `positions`.
template <nn::LanguageModel Model>
LogitsOf<Model> last_logits(const Model& model, const IdsOf<Model>& ids, CacheOf<Model>& cache,
                            [[maybe_unused]] const IdsOf<Model>& positions = {}) {
  // Not a class derived from Gpt, whose own call may compute something else.
  if constexpr (std::same_as<Model, nn::Gpt<typename LogitsOf<Model>::value_type, typename Model::device_type>>) {
    return model.logits_of(model.hidden({.ids = ids, .position_ids = positions}, &cache).select(1, -1));
  } else {
    return continued_logits(model, ids, cache).select(1, -1);
  }
}

}  // namespace detail
}  // namespace gradus
