BENCH := $(BUILD)/bench

$(BENCH)/workload: tests/bench/workload.c
	@mkdir -p $(@D)
	$(STANDIN_CC) -Wno-unused-parameter -g $< -ldl -o $@

$(BENCH)/libcuda.so.1: tests/bench/fast_driver.c
	@mkdir -p $(@D)
	$(STANDIN_LIBRARY) -fno-optimize-sibling-calls

$(BENCH)/empty_probe: $(BUILD)/obj/tests/bench/empty_probe.o $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

# Whatever the benchmarks need built is a prerequisite of this target.
.PHONY: bench bench-programs
bench-programs: test-programs $(BENCH)/workload $(BENCH)/libcuda.so.1 $(BENCH)/empty_probe

bench: ## measure the cost of tracing, as root, on an idle machine; B="NAME..." picks measures
	@scripts/install-packages
	@$(MAKE) -s bench-programs
	BUILD=$(BUILD) /usr/bin/python3 tests/bench/run.py $(B)
