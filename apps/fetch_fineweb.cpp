// Fetches FineWeb, already tokenized for GPT-2, into the Hugging Face cache, and links it into a folder.

#include "gradus/io/atomic_file.hpp"
#include "support/hub.hpp"
#include "support/program.hpp"

namespace {

using namespace gradus;

constexpr Index kTrainShards = 103;

std::string train_shard(Index number) { return fmt::format("fineweb_train_{:06}.bin", number); }

/// Only links are ever removed, so a user's own files in the folder are safe.
void unlink_if_link(const io::Path& path) {
  if (is_symlink(path)) std::filesystem::remove(path);
}

void link(const io::Path& target, const io::Path& path) {
  detail::create_folder(path.parent_path());
  unlink_if_link(path);
  require(!exists(path), "flags", "{} is in the way; remove it, or choose another --out", path.string());
  create_symlink(target, path);
}

/// Training works without it, but shows no text.
void link_tokenizer(const io::Path& folder) {
  try {
    apps::HubRepository gpt2(apps::HubRepository::kModel, "openai-community/gpt2");
    link(gpt2.fetch("tokenizer.json"), folder / "tokenizer.json");
  } catch (const Error& error) {
    apps::note(fmt::format("Going on without GPT-2's tokenizer, so train with --vocab 50257: {}", error.reason()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("fetch_fineweb", [&] {
    apps::CommonFlags common;
    std::string out = "data/cache/fineweb";
    Index shards = 1;
    apps::Flags flags("fetch_fineweb", "Fetch FineWeb as GPT-2's tokens.",
                      "  fetch_fineweb --shards 8 --out fineweb");
    common.declare(flags);
    flags.add("shards", &shards, "Training files, each of 100M tokens and 200 MB").range(1, kTrainShards);
    flags.add("out", &out, "The folder to give to train_gpt --data");
    flags.parse(argc, argv);
    require(!out.empty(), "flags", "--out must name a folder");

    std::vector<std::string> names{"fineweb_val_000000.bin"};
    for (Index number = 1; number <= shards; ++number) names.push_back(train_shard(number));
    apps::HubRepository fineweb(apps::HubRepository::kDataSet, "kjj0/fineweb10B-gpt2");
    std::vector<io::Path> cached;
    cached.reserve(names.size());
    for (const std::string& name : names) cached.push_back(fineweb.fetch_verified(name));

    const io::Path folder = out;
    for (std::size_t i = 0; i < names.size(); ++i) link(cached[i], folder / names[i]);
    for (Index number = shards + 1; number <= kTrainShards; ++number) unlink_if_link(folder / train_shard(number));
    link_tokenizer(folder);
    if (common.json) return apps::print_json({{"folder", out}, {"files", names}});
    apps::print(fmt::format("{} has {} of FineWeb's {} training files\n", out, shards, kTrainShards));
  });
}
