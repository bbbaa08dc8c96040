#include "gradus/io/safetensors.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("prepare names what is wrong") {
  const Workspace work;
  CHECK(work.run("prepare --help").output.find("Examples:\n  prepare") != std::string::npos);
  CHECK(work.run("prepare text.txt").fails_with(2, "--out"));
  CHECK(work.run("prepare none.txt --out a").fails_with(2, "none.txt: there is no such file"));
  CHECK(work.run("prepare text.txt --out a --tokenizer bpe:many").fails_with(2, "bpe:N needs"));
  CHECK(work.run("prepare text.txt --out a --val-fraction 1").fails_with(2, "--val-fraction"));
  work.write("latin.txt", "a\ncaf\xE9");
  CHECK(work.run("prepare latin.txt --out a").fails_with(2, "latin.txt: line 2"));
  CHECK(work.run("prepare latin.txt --out a --encoding windows-1252 --json").json()["bytes"] == 7);
  CHECK(work.run("prepare a --out b").fails_with(2, "holds tokens already"));
  CHECK(work.run("ulimit -f 4; prepare text.txt --out full").fails_with(1, "cannot write"));
  CHECK(is_empty(work / "full"));
}

TEST_CASE("--val-tokens validates on the start of the validation data") {
  const Workspace work;
  work.write("start.txt", "the gradient");
  work.write("all.txt", "the gradient ~~~~~~~~");
  CHECK(work.train("--steps 3 --val all.txt --val-tokens 12").json()["val_loss"] ==
        work.train("--steps 3 --val start.txt").json()["val_loss"]);
}

#ifdef GRADUS_WITH_PCRE2
TEST_CASE("a learned tokenizer goes with its run, and tokens of another one are refused") {
  const Workspace work;
  const Json whole = work.train("--tokenizer bpe:280 --steps 8 --out whole").json();
  work.train("--tokenizer bpe:280 --steps 8 --out halves --stop-after 4").json();
  work.run("train_gpt --resume --out halves --json").json();
  CHECK(work.are_identical("whole", "halves"));
  CHECK(whole["val_bits_per_byte"] < whole["val_loss"].get<double>() / std::numbers::ln2 / 2);

  CHECK(work.run("prepare text.txt --tokenizer whole --out same --json").json()["vocab"] == 280);
  CHECK(work.run("evaluate whole --data same").status == 0);
  work.run("prepare text.txt --out other --json").json();
  CHECK(work.run("evaluate whole --data other").fails_with(2, "other/tokenizer.json is not the tokenizer in use"));
  CHECK(work.train("--init whole --tokenizer bytes").fails_with(2, "is not the tokenizer in use"));
}
#endif

TEST_CASE("SwiGLU becomes DSMFN with the same loss, then learns a mask, and resumes exactly") {
  const Workspace work;
  const double before = work.train("--ffn swiglu --steps 20 --dtype f32 --out swiglu").json()["val_loss"];
  const std::string convert = "--init swiglu --ffn dsmfn --dtype f32 ";
  CHECK(std::abs(work.train(convert + "--steps 0 --out start").json()["val_loss"].get<double>() - before) < 1e-5);

  work.train(convert + "--steps 10 --out kept").json();
  CHECK(min(io::Safetensors(work / "kept/model/model.safetensors").read("model.layers.0.mlp.mask")).item() == 1);
  work.train(convert + "--density 0.75 --steps 10 --out whole").json();
  const auto mask = io::Safetensors(work / "whole/model/model.safetensors").read("model.layers.0.mlp.mask");
  CHECK(mean(mask).item() == 0.75F);
  work.train("--init swiglu --convert --density 0.75 --dtype f32 --steps 10 --out halves --stop-after 3").json();
  work.run("train_gpt --resume --out halves --json").json();
  CHECK(work.are_identical("whole", "halves"));

  CHECK(work.train(convert + "--mask random").fails_with(2, "a mask that starts as ones"));
  CHECK(work.train(convert + "--ffn dsmfn:active=2").fails_with(2, "all branches active"));
  CHECK(std::abs(work.train(convert + "--mask learned --steps 0 --out hard").json()["val_loss"].get<double>() -
                 before) < 1e-5);
  CHECK(work.train("--init whole --convert").fails_with(2, "--convert turns swiglu into dsmfn"));
}

}  // namespace
}  // namespace gradus::testing
