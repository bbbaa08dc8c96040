// Common mistakes. Each must give one error, with the words of its comment. This file is not meant to compile.

#include <gradus/gradus.hpp>
#include <gradus/io/model_folder.hpp>
using namespace gradus;

struct Elsewhere : Cpu {};

void mistakes(const Tensor<float>& x, const Tensor<double>& wide, const Tensor<Index>& ids,
              const Tensor<bf16>& half, const Tensor<float, Elsewhere>& remote) {
  static_cast<void>(x + wide);           // convert one with cast<T>(x)
  static_cast<void>(matmul(x, half));    // convert one with cast<T>(x)
  static_cast<void>(x == ids);           // convert one with cast<T>(x)
  static_cast<void>(x * remote);         // move one with to_device
  static_cast<void>(ids * 0.5);          // cannot hold a fraction
  static_cast<void>(ids / 2);            // needs floating-point tensors
  static_cast<void>(1 - (x > 0));        // a mask has no arithmetic
  static_cast<void>(norm(x, 1));         // write vector_norm(x, p)
  static_cast<void>(var(x, false));      // this argument is the axes
  static_cast<void>(max(x, 0.5));        // this argument is the axes
  static_cast<void>(topk(x, 2.5));       // topk is a count or an axis
  static_cast<void>(topk(x, 2, false));  // the axis comes before
  static_cast<void>(sort(x, true));      // sort is a count or an axis
}

struct Derived : nn::Gpt<float> {};

void save(const Derived& model) {
  static_cast<void>(io::save_model(model, "folder"));  // a model folder holds a plain Gpt
}
