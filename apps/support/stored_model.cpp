#include "support/stored_model.hpp"

#include "gradus/io/model_config.hpp"
#include "gradus/io/shard_index.hpp"
#include "support/hub.hpp"

namespace gradus::apps {

namespace {

/// A mistyped path must not become a request to the hub, so the owner may not be a folder here.
std::optional<std::string> hub_name(const std::string& argument) {
  if (std::filesystem::exists(argument)) return std::nullopt;
  if (argument == "gpt2") return "openai-community/gpt2";
  if (argument == "distilgpt2") return "distilbert/distilgpt2";
  const std::string owner = argument.substr(0, argument.find('/'));
  const bool is_local = owner == "runs" || std::filesystem::exists(owner) || argument.ends_with(".json");
  return HubRepository::is_name(argument) && !is_local ? std::optional(argument) : std::nullopt;
}

io::Path download_model(const std::string& name) {
  HubRepository hub(HubRepository::kModel, name);
  const io::Path config = hub.fetch("config.json");
  detail::with_json_file(config, [&](const detail::Json& json) {
    const std::string type = json.value("model_type", "");
    if (type == "gpt2" || type == "llama" || type == "gradus") return;
    detail::reject_file(name, "model_type = \"{:.40}\" is not supported; gpt2 and llama are", type);
  });
  hub.fetch_if_present("tokenizer.json");
  if (!hub.is_cached(detail::kShardIndexFile) && hub.fetch_if_present(detail::kWeightsFile)) {
    return config.parent_path();
  }
  const auto index = hub.fetch_if_present(detail::kShardIndexFile);
  if (!index) detail::reject_file(name, "there is no model.safetensors{}", hub.where());
  for (const std::string& shard : detail::shard_names(*index)) hub.fetch(shard);
  return config.parent_path();
}

}  // namespace

io::Path model_folder(const std::string& argument) {
  require(!argument.empty(), "flags", "name a MODEL: a model folder, a run or a Hugging Face name; see --help");
  for (io::Path folder : {io::Path(argument), io::Path(argument) / "model"}) {
    if (std::filesystem::exists(folder / "config.json")) return folder;
  }
  if (const auto name = hub_name(argument)) return download_model(*name);
  detail::reject_file(argument,
                      "{}; a model is a folder with config.json and model.safetensors, or a Hugging Face name "
                      "such as openai-community/gpt2",
                      std::filesystem::exists(argument) ? "this is not a model" : "there is no such folder");
}

data::Tokenizer named_tokenizer(const std::string& argument) {
  if (argument == "bytes") return data::Tokenizer::bytes();
  if (const auto name = hub_name(argument)) {
    return data::Tokenizer::load(HubRepository(HubRepository::kModel, *name).fetch("tokenizer.json"));
  }
  require(std::filesystem::exists(argument), "flags",
          "--tokenizer must be bytes, a tokenizer.json, a model, or bpe:N to learn one from text; got '{}'",
          argument);
  const bool is_run = std::filesystem::exists(io::Path(argument) / "model" / "tokenizer.json");
  return data::Tokenizer::load(is_run ? io::Path(argument) / "model" : io::Path(argument));
}

std::optional<data::Tokenizer> tokenizer_for(const io::Path& folder, const std::string& argument) {
  if (argument.empty() && !std::filesystem::exists(folder / "tokenizer.json")) return std::nullopt;
  data::Tokenizer tokenizer = argument.empty() ? data::Tokenizer::load(folder) : named_tokenizer(argument);
  // A model may have more ids than its tokenizer, as padding. Then the id that ends a text shows whether they
  // match.
  const Index vocab = io::load_config(folder).vocab;
  const bool ends_alike = detail::with_json_file(folder / "config.json", [&](const detail::Json& json) {
    const detail::Json end = json.value("eos_token_id", detail::Json());
    if (!end.is_number_integer() || end >= vocab) return true;
    return json.contains("gradus_format") ? tokenizer.end_of_text() == end.get<Index>() : end < tokenizer.size();
  });
  require(tokenizer.size() == vocab || (tokenizer.size() < vocab && ends_alike), "read",
          "{} has {} ids, but the model in {} has {}; it needs the tokenizer that it was trained with",
          argument.empty() ? (folder / "tokenizer.json").string() : argument, tokenizer.size(), folder.string(),
          vocab);
  return tokenizer;
}

data::Tokenizer tokenizer_from_json(std::string_view text, const io::Path& origin) {
  return data::Tokenizer::from_json(text, origin);
}

void require_same_tokens(const data::Tokenizer& tokenizer, const io::Path& other) {
  if (!std::filesystem::exists(other) || detail::MappedFile(other).bytes() == tokenizer.to_json()) return;
  require(
      tokenizer.has_tokens_of(data::Tokenizer::load(other)), "flags",
      "{} is not the tokenizer in use, so its ids would be misread; use one --tokenizer for the model and the data",
      other.string());
}

std::string dtype_for(const io::Path& folder, const std::string& flag) {
  const bool is_published = detail::with_json_file(
      folder / "config.json", [](const detail::Json& json) { return !json.contains("gradus_format"); });
  return flag == "auto" && is_published ? "f32" : flag;
}

std::vector<Index> stop_ids(const io::Path& folder, const data::Tokenizer& tokenizer) {
  std::vector<Index> ids;
  if (const auto id = tokenizer.end_of_text()) ids.push_back(*id);
  detail::with_json_file(folder / "config.json", [&](const detail::Json& json) {
    for (const detail::Json& id : json.value("eos_token_id", detail::Json())) ids.push_back(id.get<Index>());
  });
  return ids;
}

}  // namespace gradus::apps
