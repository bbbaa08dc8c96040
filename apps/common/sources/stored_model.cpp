#include "common/sources/stored_model.hpp"

#include "common/cli/progress.hpp"
#include "common/sources/hub.hpp"
#include "gradus/io/model_config.hpp"
#include "gradus/io/shard_index.hpp"

namespace gradus::apps {

namespace {

/// Python's client caches a model under the name that it was given, so a copy of `file` may be under either.
HubRepository with_or_without_owner(const std::string& owner, const std::string& name, const char* file) {
  const HubSettings settings = HubSettings::from_environment();
  const HubRepository with(HubRepository::kModel, owner + "/" + name, settings);
  const HubRepository without(HubRepository::kModel, name, settings);
  return without.is_cached(file) && !with.is_cached(file) ? without : with;
}

/// A mistyped path must not become a request to the hub, so the owner may not be a folder here.
std::optional<HubRepository> hub_repository(const std::string& argument, const char* main_file) {
  if (std::filesystem::exists(argument)) return std::nullopt;
  const std::string name = argument.substr(0, argument.find('@'));
  if (name == "gpt2") return with_or_without_owner("openai-community", argument, main_file);
  if (name == "distilgpt2") return with_or_without_owner("distilbert", argument, main_file);
  const std::string owner = argument.substr(0, argument.find('/'));
  const bool is_local = owner == "runs" || std::filesystem::exists(owner) || argument.ends_with(".json");
  if (is_local || !HubRepository::is_name(argument)) return std::nullopt;
  return HubRepository(HubRepository::kModel, argument);
}

void download_weights(HubRepository& hub) {
  const bool has_only_index = hub.is_cached(detail::kShardIndexFile) && !hub.is_cached(detail::kWeightsFile);
  if (!has_only_index && hub.fetch_if_present(detail::kWeightsFile)) return;
  if (const auto index = hub.fetch_if_present(detail::kShardIndexFile)) {
    for (const std::string& shard : detail::shard_names(*index)) hub.fetch(shard);
  } else {
    hub.fetch(detail::kWeightsFile);  // Asks once more, or says why the file is missing.
  }
}

io::Path download_model(HubRepository& hub, const std::string& name) {
  io::Path folder = hub.fetch("config.json").parent_path();
  detail::with_json_file(folder / "config.json", [&](const detail::Json& json) {
    const std::string type = json.value("model_type", "");
    if (type == "gpt2" || type == "llama" || type == "gradus") return;
    detail::reject_file(name, "model_type = \"{:.40}\" is not supported; gpt2 and llama are", type);
  });
  io::load_config(folder);  // An unsupported setting is refused before gigabytes of weights are fetched.
  const bool has_tokenizer = hub.fetch_if_present("tokenizer.json").has_value();
  download_weights(hub);
  if (!has_tokenizer && !hub.problem().empty()) note("Going on without tokenizer.json: " + hub.problem());
  hub.record_revision();
  return folder;
}

}  // namespace

io::Path model_folder(const std::string& argument) {
  require(!argument.empty(), "flags", "name a MODEL: a model folder, a run or a Hugging Face name; see --help");
  for (io::Path folder : {io::Path(argument), io::Path(argument) / "model"}) {
    if (std::filesystem::exists(folder / "config.json")) return folder;
  }
  if (auto hub = hub_repository(argument, detail::kWeightsFile)) return download_model(*hub, argument);
  detail::reject_file(argument,
                      "{}; a model is a folder with config.json and model.safetensors, or a Hugging Face name "
                      "such as openai-community/gpt2",
                      std::filesystem::exists(argument) ? "this is not a model" : "there is no such folder");
}

data::Tokenizer named_tokenizer(const std::string& argument) {
  if (argument == "bytes") return data::Tokenizer::bytes();
  if (auto hub = hub_repository(argument, "tokenizer.json")) {
    const io::Path path = hub->fetch("tokenizer.json");
    hub->record_revision();
    return data::Tokenizer::load(path);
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
