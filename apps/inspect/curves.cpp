// A run's metrics.jsonl as charts.

#include <map>
#include <set>

#include "common/pages/figure.hpp"
#include "inspect/inspection.hpp"

namespace gradus::apps {

namespace {

/// The means of at most 400 equal bins.
figure::Series downsampled(const figure::Series& series, const std::string& name) {
  const std::size_t count = series.x.size(), bin_size = count / 400 + 1;
  figure::Series result{name};
  for (std::size_t first = 0; first < count; first += bin_size) {
    const std::size_t size = std::min(bin_size, count - first);
    double x = 0, y = 0;
    for (std::size_t i = first; i < first + size; ++i) x += series.x[i], y += series.y[i];
    result.add(x / static_cast<double>(size), y / static_cast<double>(size));
  }
  return result;
}

const std::set<std::string> kOwnMetrics{"loss", "val_loss", "lr", "grad_norm"};

/// What the layers reported: a chart for each name, with a line for each layer.
std::string reported_curves(std::map<std::string, figure::Series> metrics) {
  for (const std::string& own : kOwnMetrics) metrics.erase(own);
  std::map<std::string, std::vector<figure::Series>> charts;
  for (const auto& [name, series] : metrics) {
    const std::size_t start = name.rfind('.') + 1;
    charts[name.substr(start)].push_back(downsampled(series, name.substr(0, start == 0 ? 0 : start - 1)));
  }
  std::string svg;
  for (const auto& [name, lines] : charts)
    svg += figure::lines({name == "aux_loss" ? "Auxiliary loss" : name, "Step"}, lines);
  return svg;
}

}  // namespace

std::string training_curves(const io::Path& model_folder) {
  const io::Path path = model_folder / ".." / "metrics.jsonl";
  if (!std::filesystem::exists(path) || std::filesystem::canonical(model_folder).filename() != "model") return "";
  const detail::MappedFile file(path);
  std::map<std::string, figure::Series> metrics;
  std::string_view rest = file.bytes();
  for (Index number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const bool is_truncated =
        line.size() == rest.size() && line.find('}') == std::string_view::npos;  // After a kill
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (is_truncated || line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    detail::with_json(
        line, fmt::format("{}, line {}", path.lexically_normal().string(), number), [&](const detail::Json& json) {
          for (const auto& [name, value] : json.items()) {
            if (name != "step" && (value.is_number() || (kOwnMetrics.contains(name) && !value.is_null())))
              metrics[name].add(json.at("step"), value);
          }
        });
  }
  if (metrics.empty()) return "";
  return figure::lines({"Loss", "Step", "Nats a token"},
                       {downsampled(metrics["loss"], "Training"), downsampled(metrics["val_loss"], "Validation")}) +
         figure::lines({"Learning rate", "Step"}, {downsampled(metrics["lr"], "")}) +
         figure::lines({"Gradient norm, before clipping", "Step"}, {downsampled(metrics["grad_norm"], "")}) +
         reported_curves(metrics);
}

}  // namespace gradus::apps
