#pragma once

// The values of --preset.

#include <map>
#include <string>

namespace gradus::apps {

/// Named sets of train_gpt's flags, as TOML.
inline std::map<std::string, std::string> presets() {
  // 10B tokens in steps of 524,288, with the optimiser settings of GPT-3's smallest model.
  const std::string at_124m = R"(
        layers = 12
        dim = 768
        heads = 12
        context = 1024
        batch = "auto"
        step-tokens = 524288
        steps = 19073
        optimizer = "adamw"
        lr = 6e-4
        beta2 = 0.95
        warmup = 700
        decay = "cosine"
        hold = 0
        final-factor = 0.1
        eval-every = 250
        eval-tokens = 1048576
        val-tokens = 10485760
      )";
  return {
      {"gpt2-124m", at_124m + "arch = 'gpt2'\nffn = 'gelu'"},
      {"dsmfn-124m", at_124m + "arch = 'llama'\nffn = 'dsmfn'"},
      // It has not been run. It aims at a loss of 3.28 on one H100, from 0.8B tokens.
      {"fineweb-h100", R"(
        arch = "modern"
        layers = 12
        dim = 768
        heads = 6
        context = 1024
        bigrams = 262144
        mask-documents = true
        sampled-classes = 8192
        batch = "auto"
        step-tokens = 262144
        steps = 3000
        lr = 0.02
        adam-lr = 0.006
        momentum = 0.95
        beta2 = 0.95
        weight-decay = 0.03
        hold = 0.4
        eval-every = 500
        eval-tokens = 1048576
        val-tokens = 10485760
      )"},
      {"finetune", R"(
        context = 256
        batch = 4
        steps = 100
        warmup = 5
      )"},
      {"shakespeare-fast", R"(
        ffn = "swiglu"
        layers = 1
        dim = 64
        context = 32
        bigrams = 4096
        qk-norm = true
        tie-embeddings = false
        init-deviation = 0.06
        batch = 32
        steps = 280
        lr = 0.03
        adam-lr = 0.02
        ns-steps = 3
        eval-every = 280
        sample-tokens = 100
      )"},
      {"shakespeare-good", R"(
        ffn = "swiglu"
        layers = 4
        dim = 128
        context = 128
        dropout = 0.02
        init-deviation = 0.04
        batch = 32
        steps = 1100
        weight-decay = 0.15
        ns-steps = 4
      )"},
      {"shakespeare-best", R"(
        ffn = "swiglu"
        layers = 4
        dim = 128
        context = 256
        dropout = 0.07
        init-deviation = 0.04
        steps = 2200
        weight-decay = 0.15
        ns-steps = 4
      )"},
      {"quick", R"(
        layers = 2
        dim = 64
        context = 64
        steps = 300
      )"},
  };
}

/// The same, and those that name compare_ffn's variants.
inline std::map<std::string, std::string> comparison_presets() {
  auto all = presets();
  // Far from converged, as the paper's baseline is. The last variant is SwiGLU with its gate multiplied by 2.
  all["paper-regime"] = R"(
        layers = 2
        dim = 64
        context = 64
        batch = 32
        steps = 400
        init-deviation = 0.04
        optimizer = "adamw"
        lr = 4e-4
        eval-tokens = 8192
        variants = """swiglu, dsmfn:mask=learned:score_lr=0.01:router_stats=input:router_gain=1:router_lr=0@name=hard mask, \
          dsmfn:mask=real:mask_start=2:score_lr=0.01:router_stats=input:router_gain=1:router_lr=0@name=real mask from 2, \
          dsmfn:mask=real:mask_start=2:score_lr=0:router=uniform:branches=1@name=swiglu with its gate doubled"""
      )";
  return all;
}

}  // namespace gradus::apps
