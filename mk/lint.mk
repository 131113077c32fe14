# F='daemon/check/*.c' limits `make format` and `make lint` to some files.
F ?= $(shell find $(wildcard bpf cli daemon demo packaging tests) -name '*.[ch]' -o -name '*.cc')
SHELL_SCRIPTS = $(shell grep -rlE '^\#!.*[/ ](ba)?sh$$' --exclude-dir=.git --exclude-dir=build \
	--exclude-dir=$(notdir $(BUILD)) .) $(wildcard packaging/*.bash)
TIDY_FLAGS = $(PROJECT_CPPFLAGS) $(CPPFLAGS) -Itests/standin/include
TIDY_BPF_FLAGS = -target bpf -O2 -D__TARGET_ARCH_x86 -I. -Ibpf -Ivmlinux -Idaemon \
	-idirafter /usr/include/$(shell $(CC) -dumpmachine)
TIDY_TARGETS = $(addprefix tidy/,$(filter %.c %.cc,$(wildcard $(F))))

.PHONY: format lint lint-format lint-shell lint-tidy compile_commands.json
format: ## rewrite the C sources with clang-format
	@clang-format -i $(F)

lint: ## run clang-format, clang-tidy and shellcheck
	@$(SUBMAKE) -k -Otarget lint-format lint-shell lint-tidy

lint-format:
	@clang-format --dry-run -Werror $(F)

lint-shell:
	@shellcheck -x $(SHELL_SCRIPTS)

.SECONDEXPANSION:
lint-tidy: $$(TIDY_TARGETS)

# It prints a count of the warnings in system headers even when it has nothing to say.
tidy/bpf/%: TIDY_FLAGS = $(TIDY_BPF_FLAGS)
tidy/%.cc: TIDY_FLAGS = -I. -Itests/standin/include
tidy/tests/live/linked/ring.c: TIDY_FLAGS += $(shell mpicc --showme:compile)
tidy/%: % | $$(GENERATED)
	@said=$$(clang-tidy --quiet $< -- $(TIDY_FLAGS) 2>&1) || { printf '%s\n' "$$said"; exit 1; }

compile_commands.json: ## write the compilation database, for an editor
	bear --output $@ -- $(SUBMAKE) -B test-programs
