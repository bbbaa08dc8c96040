# Short commands over CMake. `make help` lists them.

BUILD ?= build
JOBS ?= $(shell sh third_party/jobs.sh)
SHARDS ?= 1
export DATA

.PHONY: all help configure train course exercise grade docs test bench install package gpu-bundle gpu-check check-full clean

all: configure
	@cmake --build $(BUILD) -j $(JOBS)

help:
	@echo 'make                 build every app into $(BUILD)/apps'
	@echo 'make apps/NAME       build one app'
	@echo 'make train           build train_gpt and train; ARGS="--steps 500"'
	@echo '                     DATA=path, DATA=shakespeare, or DATA=fineweb with SHARDS=1 to 103'
	@echo 'make exercise N=3    build and check an exercise; SOLUTION=1 checks its solution, and SKIP="4 5" borrows those'
	@echo 'make grade           check every exercise, or those in N, and write $(BUILD)/grades.json'
	@echo 'make docs            write the flags into docs/reference, and the API into $(BUILD)/docs with Doxygen'
	@echo 'make test            build and run the tests'
	@echo 'make bench           time training beside the release and PyTorch; PYTHONS="path ..." names your own builds of it'
	@echo 'make install         install the headers and the apps; PREFIX=folder'
	@echo 'make package         build an archive of the apps for any x86-64 Linux, in $(BUILD)-package'
	@echo 'make gpu-bundle      build the checks of the CUDA backend into $(BUILD)-gpu-bundle, to copy to a machine with a GPU'
	@echo 'make gpu-check       build that bundle and run it on the GPU here; ARGS="smoke speed" picks stages'
	@echo 'make check-full      the slow checks: other compilers, instruction sets and libraries'
	@echo 'make clean           delete $(BUILD)'
	@echo 'CMAKE_ARGS="-D..." passes options to CMake, and JOBS=N sets the number of compilers.'

configure:
	@test -f $(BUILD)/compile_commands.json || sh third_party/install.sh
	@test -f $(BUILD)/CMakeCache.txt || ! command -v ninja >/dev/null || export CMAKE_GENERATOR=Ninja; \
	 if [ ! -f $(BUILD)/compile_commands.json ] || [ -n "$(CMAKE_ARGS)" ]; then cmake -S . -B $(BUILD) $(CMAKE_ARGS); fi

apps/%: configure
	@cmake --build $(BUILD) -j $(JOBS) --target $(notdir $*)

# A recipe in data/ wins only if no file or folder has that name.
train: apps/train_gpt
	@if [ -z "$$DATA" ]; then \
	   $(BUILD)/apps/train_gpt $(ARGS); \
	 elif [ ! -e "$$DATA" ] && [ "$$DATA" = fineweb ]; then \
	   cmake --build $(BUILD) -j $(JOBS) --target fetch_fineweb && \
	   $(BUILD)/apps/fetch_fineweb --shards $(SHARDS) --out data/cache/fineweb >&2 && \
	   $(BUILD)/apps/train_gpt --data data/cache/fineweb --vocab 50257 $(ARGS); \
	 elif [ ! -e "$$DATA" ] && [ -f "data/$$DATA.cmake" ]; then \
	   cmake $(DATA_ARGS) -P "data/$$DATA.cmake" && $(BUILD)/apps/train_gpt --data "data/cache/$$DATA" $(ARGS); \
	 else \
	   $(BUILD)/apps/train_gpt --data "$$DATA" $(ARGS); \
	 fi

exercises := 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16
checked = $(if $(filter 1,$(SOLUTION)),solution,exercise)
comma := ,
skipped = $(sort $(subst $(comma), ,$(SKIP)))

course: configure
	$(if $(filter-out 0 1,$(SOLUTION)),$(error SOLUTION must be 0 or 1; got '$(SOLUTION)'))
	$(if $(filter-out all $(exercises),$(skipped)),$(error SKIP must be exercises from 1 to 16, or all; got '$(SKIP)'))
	@skip=$$(echo $(skipped) | tr ' ' ';'); \
	 grep -qxF "GRADUS_SKIP:STRING=$$skip" $(BUILD)/CMakeCache.txt || cmake -S . -B $(BUILD) -DGRADUS_SKIP="$$skip" >/dev/null

exercise: course
	$(if $(and $(filter 1,$(words $(N))),$(filter $(exercises),$(N))),,$(error N must be an exercise from 1 to 16; got '$(N)'))
	$(if $(filter $(N),$(skipped)),$(error SKIP is for the exercises that $(N) uses; SOLUTION=1 runs its own solution))
	@cmake --build $(BUILD) -j $(JOBS) --target $(checked)_$(N)
	@$(BUILD)/apps/exercises/$(checked)_$(N) $${DATA:+"$$DATA"}

# Each exercise gets the solutions of those that it uses, so that one fault costs one exercise.
grade: SKIP ?= all
grade: course
	$(if $(filter-out $(exercises),$(N)),$(error N must be exercises from 1 to 16; got '$(N)'))
	@cmake -DBUILD=$(BUILD) -DJOBS=$(JOBS) -DPROGRAM=$(checked) -DNUMBERS="$(or $(N),$(exercises))" -P apps/exercises/course/grade.cmake

docs: all
	@python3 .ci/reference.py $(BUILD)/apps --write
	@GRADUS_DOCS="$(BUILD)/docs" doxygen docs/reference/Doxyfile && echo 'Open $(BUILD)/docs/html/index.html'

test: configure
	@cmake --build $(BUILD) -j $(JOBS) --target tests
	@ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure -LE slow $(ARGS)

bench: apps/bench
	@pythons="$(PYTHONS)"; [ -n "$$pythons" ] || pythons=$$(tests/bench/torch_builds.sh) && \
	 released=$(if $(findstring cuda,$(ARGS)),,$$(tests/release/build.sh bench)) && \
	 python3 tests/bench/compare.py $(BUILD)/apps/bench $${released:+--release $$released/bench} --python $$pythons $(ARGS)

install: all
	@cmake --install $(BUILD) $(if $(PREFIX),--prefix "$(PREFIX)")

package:
	@sh third_party/install.sh
	@cmake -S packaging -B $(BUILD)-package -DJOBS=$(JOBS)
	@cmake --build $(BUILD)-package --target package

gpu-bundle:
	@sh third_party/install.sh
	@tests/cuda/bundle/build.sh "$(BUILD)-gpu" "$(BUILD)-gpu-bundle" $(JOBS) $(CMAKE_ARGS)

gpu-check: gpu-bundle
	@"$(BUILD)-gpu-bundle/check" "runs/gpu-check-$$(date +%Y%m%d-%H%M%S)" $(ARGS)

check-full:
	@.ci/check-full

clean:
	@test ! -e "$(BUILD)" || { test -f "$(BUILD)/CMakeCache.txt" && test ! -e "$(BUILD)/CMakeLists.txt"; } || \
	 { echo "$(BUILD) is not a build folder, so it stays" >&2; exit 2; }
	rm -rf "$(BUILD)"
