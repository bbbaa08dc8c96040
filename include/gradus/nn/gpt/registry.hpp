#pragma once

// The registry of feedforward and attention variants, which a GptConfig selects by name.

#include <map>
#include <memory>
#include <string>

#include "gradus/core/cache_mutex.hpp"
#include "gradus/nn/ffn/dsmfn.hpp"
#include "gradus/nn/ffn/mlp.hpp"
#include "gradus/nn/ffn/swiglu.hpp"
#include "gradus/nn/gpt/standard_attention.hpp"

namespace gradus {
namespace detail {

/// The variants of one interface, by name.
template <class Interface>
class Registry {
 public:
  struct Entry {
    std::vector<nn::Option> (*options)();
    std::unique_ptr<Interface> (*make)(const nn::GptConfig&, const nn::Variant&, const nn::Init&);
    Index (*usual_hidden)(Index, const nn::Variant&) = nullptr;
  };

  explicit Registry(const char* kind) : kind_(kind) {}

  template <std::derived_from<Interface> Layer>
  void add(const std::string& name) {
    require(!name.empty() && name.find_first_of(":,= ") == std::string::npos, kind_,
            "a name must not be empty or hold any of ':,= '; got '{}'", name);
    Entry entry{Layer::options,
                [](const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
                    -> std::unique_ptr<Interface> { return std::make_unique<Layer>(config, variant, init); }};
    if constexpr (requires { &Layer::usual_hidden; }) entry.usual_hidden = Layer::usual_hidden;
    const std::lock_guard lock(cache_mutex());
    const auto& stored = entries_.emplace(name, entry).first->second;
    require(stored.make == entry.make, kind_, "another variant is already registered as '{}'", name);
  }

  Entry find(const std::string& name) const {
    const std::lock_guard lock(cache_mutex());
    if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
    std::string known;
    for (const auto& entry : entries_) known.append(known.empty() ? "" : ", ").append(entry.first);
    fail(kind_, "there is no {} variant called '{}'; the registered ones are {}", kind_, name, known);
  }

  /// The variant with every option spelled out.
  nn::Variant complete(const std::string& text) const {
    const nn::Variant given(text);
    return given.completed(find(given.name()).options());
  }

  std::shared_ptr<Interface> make(const std::string& text, const nn::GptConfig& config, const nn::Init& init,
                                  Index layer = 0) const {
    const nn::Variant variant = complete(text).in_layer(layer);
    return find(variant.name()).make(config, variant, init);
  }

 private:
  const char* kind_;
  std::map<std::string, Entry> entries_;
};

template <Floating T, Device D>
struct Variants {
  Registry<nn::Ffn<T, D>> ffn{"ffn"};
  Registry<nn::Attention<T, D>> attention{"attention"};

  Variants() {
    ffn.template add<nn::Mlp<GeluTanh, T, D>>("gelu");
    ffn.template add<nn::Mlp<ReluSquared, T, D>>("relu2");
    ffn.template add<nn::SwiGlu<T, D>>("swiglu");
    ffn.template add<nn::Dsmfn<T, D>>("dsmfn");
    attention.template add<StandardAttention<T, D>>("standard");
  }
};

template <Floating T, Device D>
Variants<T, D>& variants() {
  static Variants<T, D> all;
  return all;
}

}  // namespace detail

namespace nn {

/// The config's feedforward variant, for the block at `index`.
template <Floating T, Device D = Cpu>
std::shared_ptr<Ffn<T, D>> make_ffn(const GptConfig& config, const Init& init, Index index = 0) {
  return detail::variants<T, D>().ffn.make(config.ffn, config, init, index);
}

/// The same for its attention variant.
template <Floating T, Device D = Cpu>
std::shared_ptr<Attention<T, D>> make_attention(const GptConfig& config, const Init& init, Index index = 0) {
  const auto layer = detail::variants<T, D>().attention.make(config.attention, config, init, index);
  bool has_switches = false;
  for (auto* part : detail::sublayers_of(*layer))
    has_switches |= dynamic_cast<SelfAttention<T, D>*>(part) != nullptr;
  require(has_switches || !detail::AttentionSwitches<T, D>::are_used_by(config), "gpt",
          "qk_norm, window, key_offset and value_embeddings need an attention variant that derives from "
          "SelfAttention or wraps one; got '{}'",
          config.attention);
  return layer;
}

}  // namespace nn
}  // namespace gradus
