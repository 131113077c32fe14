# One cmocka program for each tests/unit/*_test.c. The other sources there are shared helpers.
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_HELPERS := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_PROGRAMS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(UNIT_SOURCES))

$(BUILD)/unit/libhelpers.a: $(call objects,$(UNIT_HELPERS))
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/unit/libhelpers.a $(ENGINE)
	$(LINK) $^ $(LIBS) -lcmocka -o $@

# Whatever the tests need built is a prerequisite of this target.
.PHONY: test-programs
test-programs: all $(UNIT_PROGRAMS)
