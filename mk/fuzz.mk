# One libFuzzer program for each tests/fuzz/NAME_fuzz.c, seeded from tests/fuzz/seeds/NAME/.
FUZZ_NAMES ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 5
FUZZ_SEED ?= 1
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_SANITIZE := -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

# libFuzzer's header for this function is C++ only.
$(BUILD)/obj/tests/fuzz/%.o: WARNINGS += -Wno-missing-prototypes

# Seeds that are built go to $(BUILD)/seeds/NAME/, as prerequisites of this target.
.PHONY: fuzz fuzz-programs
fuzz-programs: $(FUZZ_NAMES:%=$(BUILD)/fuzzers/%)

fuzz: ## fuzz each parser; FUZZ_NAMES=elf FUZZ_SECONDS=600 for a long run of one
	+@$(SUBMAKE) fuzz-programs BUILD=$(FUZZ_BUILD) CC=$(CLANG) CFLAGS='-O1 -g' \
		SANITIZE='$(FUZZ_SANITIZE)'
	@tests/fuzz/run $(FUZZ_BUILD) $(FUZZ_SECONDS) $(FUZZ_SEED) $(FUZZ_NAMES)
