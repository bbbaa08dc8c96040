#pragma once

// Each exercise's checks, and what some of them show once those have passed.

#include <string>

namespace gradus::course {

void check_autograd();
void check_backward();
void check_bpe();
void check_softmax();
void check_norm_and_rope();
void check_attention();
void check_optimisers();
void check_gpt();
void check_kv_cache();
void check_online_softmax();
void check_flops();
void check_dsmfn();

void train_and_sample(const std::string& text);
void show_profile();
void compare_with_swiglu(const std::string& text);

}  // namespace gradus::course
