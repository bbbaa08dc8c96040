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
void check_training_loop();
void check_gpt2();
void check_scaling();
void check_chat();

void train_and_sample(const std::string& text);
void show_profile();
void compare_with_swiglu(const std::string& text);
void show_overfitting(const std::string& text);
void match_published_gpt2(const std::string& folder);
void test_scaling_law(const std::string& text);
void tune_assistant();

}  // namespace gradus::course
