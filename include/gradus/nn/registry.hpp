#pragma once

// The registry of feedforward and attention variants, which a GptConfig selects by name.

#include <map>
#include <memory>
#include <string>

#include "gradus/core/cache_mutex.hpp"
#include "gradus/nn/ffn/dsmfn.hpp"
#include "gradus/nn/ffn/mlp.hpp"
#include "gradus/nn/ffn/swiglu.hpp"
#include "gradus/nn/rope_scaling.hpp"
#include "gradus/nn/self_attention.hpp"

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
    attention.template add<nn::SelfAttention<T, D>>("standard");
  }
};

template <Floating T, Device D>
Variants<T, D>& variants() {
  static Variants<T, D> all;
  return all;
}

}  // namespace detail

namespace nn {

/// Makes a feedforward or attention variant available by name, to models of its type and device.
template <class Layer>
requires std::derived_from<Layer, Sublayer<typename Layer::value_type, typename Layer::device_type>>
void register_variant(const std::string& name) {
  using T = typename Layer::value_type;
  using D = typename Layer::device_type;
  if constexpr (std::derived_from<Layer, Ffn<T, D>>) {
    detail::variants<T, D>().ffn.template add<Layer>(name);
  } else {
    detail::variants<T, D>().attention.template add<Layer>(name);
  }
}

/// The config that a model would have: validated, with every default filled in.
template <Floating T = float, Device D = Cpu>
GptConfig resolve(const GptConfig& given) {
  const auto& registered = detail::variants<T, D>();
  GptConfig config = given.with_defaults();
  const Variant ffn = registered.ffn.complete(config.ffn);
  config.ffn = ffn.to_string();
  config.attention = registered.attention.complete(config.attention).to_string();
  config.rope_scaling = detail::resolve_rope_scaling(config.rope_scaling);
  if (config.hidden == 0) config.hidden = registered.ffn.find(ffn.name()).usual_hidden(config.dim, ffn);
  return config;
}

}  // namespace nn
}  // namespace gradus
