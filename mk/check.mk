# The checker's benchmark, and the program that prints the API table for docs/coverage.md.
$(BUILD)/bench/checker_bench: $(BUILD)/obj/tests/bench/checker_bench.o $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/check/table: $(BUILD)/obj/tests/check/table.o $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/check/table
bench-programs: $(BUILD)/bench/checker_bench

.PHONY: coverage-page
coverage-page: $(BUILD)/check/table ## write docs/coverage.md again, from the API table
	BUILD=$(BUILD) PYTHONPATH=tests /usr/bin/python3 -m harness.coverage_page
