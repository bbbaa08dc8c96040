#pragma once

// The element types and devices that gradcheck compares with the reference, which is double on the CPU.

#include <functional>
#include <string>

#include "common/instances/double.hpp"
#include "gradcheck/op_table/second_order.hpp"
#include "gradcheck/op_tables.hpp"
#include "gradcheck/request.hpp"
#include "gradus/check/compare.hpp"
#include "gradus/check/register_op.hpp"
#include "gradus/data/loader.hpp"

namespace gradus::apps {

/// An element type on a device, type-erased.
struct ComparisonTarget {
  std::string name;
  bool is_low_precision;  ///< Whether it rounds to far fewer bits than f32
  /// The loss of a copy of the model.
  std::function<check::Subject(const nn::Gpt<double>&, const data::Batch<>&)> copy_model;
  /// Nothing if that op is not compiled for this type and device.
  std::function<std::optional<detail::OpResult>(std::string_view op, const detail::Draw&)> run_op;

  double model_tolerance() const {
    return is_low_precision ? check::kModelTolerance<bf16> : check::kModelTolerance<float>;
  }
  double op_tolerance() const { return is_low_precision ? 0x1p-5 : 1e-4; }
};

/// Every call gives a model with the same dropout masks, at the same point of its schedules.
template <Floating T, Device D>
nn::Gpt<T, D> model_to_check(const CheckRequest& request, const nn::GptConfig& config) {
  if (request.model.empty()) return {config, Rng{static_cast<std::uint64_t>(request.common.seed)}};
  return {config, nn::Init::blank()};
}

template <Floating T, Device D>
void set_stage(const CheckRequest& request, const nn::Gpt<T, D>& model) {
  constexpr Index kSteps = 1000;
  if (request.model.empty()) {
    model.on_step({std::llround(request.stage * kSteps), kSteps});
  } else {
    model.on_load();
    model.eval();
  }
}

/// The loss; or for order 2, half its squared gradient, whose own gradient is the Hessian times the gradient.
template <std::floating_point P, Device D, std::invocable Loss>
check::Subject subject_of_order(Index order, const nn::ModuleOf<P, D>& model, Loss loss) {
  if (order == 1) return {loss, model};
  return {[model, loss] {
            const GradMode recording(true);
            auto weights = nn::weights_of(model);
            std::erase_if(weights, [](const auto& weight) { return !weight.needs_grad(); });
            auto total = zeros<P, D>({});
            for (const auto& gradient : grad(loss(), weights, {.create_graph = true, .allow_unused = true})) {
              if (gradient.defined()) total = total + sum(gradient * gradient) * 0.5;
            }
            return total;
          },
          model};
}

template <Floating T, Device D>
check::Subject loss_subject(const nn::Gpt<T, D>& model, const data::Batch<>& batch, Index order = 1) {
  return subject_of_order(order, model,
                          [model, ids = to_device<D>(batch.inputs), targets = to_device<D>(batch.targets)] {
                            return model.loss(ids, targets);
                          });
}

template <Floating T, Device D>
detail::CaseFunction<T, D> checked_function(const CheckRequest& request) {
  return request.order == 1 ? detail::op_itself<T, D> : detail::op_gradient<T, D>;
}

/// The built-in ops, which are compiled for the CPU alone, and then the registered ones.
template <Floating T, Device D>
std::vector<detail::OpCase<T, D>> all_ops() {
  std::vector<detail::OpCase<T, D>> all;
  if constexpr (std::same_as<D, Cpu>) all = detail::op_table<T, D>();
  for (const auto& entry : detail::registered_ops<T, D>()) all.push_back(entry);
  return all;
}

template <Floating T, Device D>
ComparisonTarget make_target(const CheckRequest& request) {
  return {.name = D::kIsHost ? type_name<T>() : fmt::format("{} {}", D::kName, type_name<T>()),
          .is_low_precision = std::same_as<T, bf16> || (!D::kIsHost && request.common.tf32),
          .copy_model =
              [&request](const nn::Gpt<double>& original, const data::Batch<>& batch) {
                const auto model = model_to_check<T, D>(request, original.config());
                set_stage(request, model);
                check::copy_state(model, original);
                return loss_subject(model, batch, request.order);
              },
          .run_op = [ops = all_ops<T, D>(), function = checked_function<T, D>(request)](
                        std::string_view op, const detail::Draw& draw) -> std::optional<detail::OpResult> {
            for (const auto& entry : ops) {
              if (entry.name == op) return detail::run_op(entry, draw, 1, function);
            }
            return std::nullopt;
          }};
}

extern template ComparisonTarget make_target<float, Cpu>(const CheckRequest&);
extern template ComparisonTarget make_target<bf16, Cpu>(const CheckRequest&);

}  // namespace gradus::apps
